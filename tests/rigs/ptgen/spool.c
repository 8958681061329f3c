#include "tests/rigs/ptgen/spool.h"

#include <fcntl.h>
#include <sys/mman.h>

#define FILE_SIZE (sizeof(Spool) + SPOOL_CAPACITY)

int spool_open(const char *directory, const char *name, Spool **ret) {
    _cleanup_free_ char *path = NULL;
    if (asprintf(&path, "%s/%s", directory, name) < 0)
        return -ENOMEM;

    _cleanup_close_ int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || ftruncate(fd, FILE_SIZE) < 0)
        return negative_errno();

    Spool *spool = mmap(NULL, FILE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (spool == MAP_FAILED)
        return negative_errno();

    /* Reading ahead would fill the page cache with the zeros of the hole. */
    madvise(spool, FILE_SIZE, MADV_RANDOM);
    *ret = spool;
    return 0;
}

void spool_close(Spool *spool) {
    if (spool)
        munmap(spool, FILE_SIZE);
}

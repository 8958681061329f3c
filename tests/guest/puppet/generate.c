#include "tests/guest/puppet/generate.h"

#include <err.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

#include "common/macro.h"

enum { CALL_BYTES = 5, ACT_OFFSET = 2 * CALL_BYTES + 1 };

/* call act; call act; ret; act: ret */
static const uint8_t code[] = {0xe8, 6, 0, 0, 0, 0xe8, 1, 0, 0, 0, 0xc3, 0xc3};

static uint64_t entry;

static void play_generated(Scene *ret) {
    *ret =
        (Scene){entry, entry + ACT_OFFSET, {entry + CALL_BYTES, entry + CALL_BYTES + CALL_BYTES}};
    ((void (*)(void))entry)();
}

static uint8_t *map(size_t size, int protection, int flags, int fd) {
    uint8_t *memory = mmap(NULL, size, protection, flags | MAP_NORESERVE, fd, 0);

    if (memory == MAP_FAILED)
        err(EXIT_FAILURE, "cannot map memory for code");
    madvise(memory, size, MADV_NOHUGEPAGE);
    return memory;
}

static void write_names(void) {
    char path[32];

    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
    _cleanup_fclose_ FILE *file = fopen(path, "ae");
    if (!file)
        err(EXIT_FAILURE, "cannot write %s", path);
    fprintf(file, "%" PRIx64 " %x jit_scene\n%" PRIx64 " 1 jit_act\n", entry, ACT_OFFSET,
            entry + ACT_OFFSET);
}

PlayScene *generate_scene(CodeMemory memory) {
    size_t size = memory == MEMORY_VAST ? 128 * GIB : 3 * GIB;
    size_t offset = 2 * GIB - 2; /* The first instruction lies on two pages. */
    uint8_t *writable, *executable;

    if (memory == MEMORY_MEMFD) {
        _cleanup_close_ int fd = memfd_create("code", MFD_CLOEXEC);

        if (ftruncate(fd, (off_t)size) < 0)
            err(EXIT_FAILURE, "cannot make a memfd");
        writable = map(size, PROT_READ | PROT_WRITE, MAP_SHARED, fd);
        executable = map(size, PROT_READ | PROT_EXEC, MAP_SHARED, fd);
    } else {
        writable = executable =
            map(size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    }
    memcpy(writable + offset, code, sizeof(code));
    entry = (uintptr_t)executable + offset;
    write_names();
    return play_generated;
}

/*
 * Runs code that no loader has put there.
 *
 *   jit compile MAP        generates functions, names most of them in MAP, and calls them
 *   jit vdso FILE OFFSET   maps a copy of the vDSO, and calls its clock_gettime at OFFSET
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "jit.h"

enum { AREA_BYTES = 256 * 1024 };

/* Each takes a C function, and passes it on. */
static const uint8_t functions[][JIT_SLOT_BYTES] = {
    /* push %rax; call the next; pop %rax; ret */
    {0x50, 0xe8, JIT_SLOT_BYTES - 6, 0, 0, 0, 0x58, 0xc3},
    /* push %rax; jmp 1f; int3; 1: call the next; pop %rax; ret */
    {0x50, 0xeb, 1, 0xcc, 0xe8, JIT_SLOT_BYTES - 9, 0, 0, 0, 0x58, 0xc3},
    /* push %rax; call *%rdi; pop %rax; ret */
    {0x50, 0xff, 0xd7, 0x58, 0xc3},
};

static volatile unsigned sink;

static void called_back(void) {
    sink++;
}

static int compile(const char *map_path) {
    uint8_t *code =
        mmap(NULL, AREA_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code == MAP_FAILED)
        return EXIT_FAILURE;

    memcpy(code, functions, sizeof(functions));
    FILE *map =
        mprotect(code, AREA_BYTES, PROT_READ | PROT_EXEC) < 0 ? NULL : fopen(map_path, "we");
    if (!map)
        return EXIT_FAILURE;

    fprintf(map, "%p %x stale\n", (void *)code, JIT_SLOT_BYTES);
    fprintf(map, "%p %x outer (compiled)\n", (void *)code, JIT_SLOT_BYTES);
    fprintf(map, "%p %x inner\n", (void *)(code + JIT_SLOT_BYTES + JIT_SLOT_BYTES), JIT_SLOT_BYTES);
    for (int round = 0; round < JIT_ROUNDS; round++)
        ((void (*)(void (*)(void)))code)(called_back);
    return fclose(map) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* The vDSO reads the kernel's clock data from the pages before it. Zeros make it ask the kernel. */
static int call_vdso(const char *path, size_t offset) {
    uint8_t *data =
        mmap(NULL, (size_t)2 * AREA_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return EXIT_FAILURE;

    uint8_t *vdso = mmap(data + AREA_BYTES, AREA_BYTES, PROT_READ | PROT_EXEC,
                         MAP_PRIVATE | MAP_FIXED, open(path, O_RDONLY | O_CLOEXEC), 0);
    if (vdso == MAP_FAILED)
        return EXIT_FAILURE;

    int (*get_time)(clockid_t, struct timespec *) = (__typeof__(get_time))(vdso + offset);
    for (int round = 0; round < JIT_ROUNDS; round++) {
        struct timespec now = {0};

        if (get_time(CLOCK_REALTIME, &now) != 0 || now.tv_sec == 0)
            return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
    if (argc == 3 && strcmp(argv[1], "compile") == 0)
        return compile(argv[2]);
    if (argc == 4 && strcmp(argv[1], "vdso") == 0)
        return call_vdso(argv[2], strtoul(argv[3], NULL, 0));
    return EXIT_FAILURE;
}

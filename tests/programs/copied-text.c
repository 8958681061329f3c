/*
 * Moves its own code to anonymous memory at the same address, as huge-page loaders do, and calls
 * it. With the argument "serve" it then calls it for each line of input; with "late" it waits for a
 * line before the move.
 */
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE_BYTES = 4096 };

extern char __start_movable[];

__attribute__((noinline, section("movable"), aligned(PAGE_BYTES))) static int moved(void) {
    return usleep(50000) + 1;
}

static void move_code(void) {
    void *copy = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    memcpy(copy, __start_movable, PAGE_BYTES);
    if (mprotect(copy, PAGE_BYTES, PROT_READ | PROT_EXEC) < 0 ||
        mremap(copy, PAGE_BYTES, PAGE_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, __start_movable) ==
            MAP_FAILED)
        err(1, "cannot move the code");
}

int main(int argc, char **argv) {
    int late = argc > 1 && strcmp(argv[1], "late") == 0;
    char line[64];

    setlinebuf(stdout);
    if (!late)
        move_code();
    if (argc == 1)
        return moved() != 1;

    puts("ready");
    while (fgets(line, sizeof(line), stdin)) {
        if (late)
            move_code();
        puts(moved() == 1 ? "done" : "wrong");
    }
}

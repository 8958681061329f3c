/*
 * Known lines and inlined calls, built in many ways by tests/system/names.c. With an argument, it
 * waits for a line and then keeps busy for a sampler.
 */
#include <stdio.h>
#include <time.h>

#define FRAME __attribute__((noinline)) static
#define INLINED __attribute__((always_inline)) static inline

enum { BUSY_TICKS = CLOCKS_PER_SEC / 25 };

static volatile unsigned sink, rounds = 1;

FRAME void leaf(void) {
    for (unsigned i = 0; i < rounds; i++)
        sink++;
}

INLINED void inner(void) {
    leaf();
    sink += 2;
}

INLINED void middle(void) {
    sink += 3;
    inner();
    sink += 4;
}

FRAME void outer(void) {
    middle();
    leaf();
    sink += 5;
}

FRAME void read_clocks(void) {
    struct timespec now;

    for (unsigned i = 0; i < rounds; i++)
        clock_gettime(CLOCK_MONOTONIC, &now);
}

static void keep_busy(void (*work)(void)) {
    for (clock_t end = clock() + BUSY_TICKS; clock() < end;)
        work();
}

int main(int argc, char **argv) {
    (void)argv;
    outer();
    if (argc == 1)
        return 0;

    rounds = 20000;
    setlinebuf(stdout);
    for (puts("ready"); getchar() == '\n'; puts("0")) {
        keep_busy(outer);
        keep_busy(read_clocks);
    }
    return 0;
}

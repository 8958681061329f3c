/* Works, and then waits, below known callers. tests/system/toolchains.c builds it in many ways. */
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline))

enum { BUSY_TICKS = CLOCKS_PER_SEC / 40, WAIT_US = 20000 };

void outer(void);
__attribute__((visibility("hidden"))) void unused(void);

static volatile unsigned sink;

/*
 * The linker discards this, and leaves its lines and its .debug_frame at address 0. It is long
 * enough to reach from there over the real code. clang has no file 1 for further lines to be in.
 */
void unused(void) {
#ifdef __clang__
    __asm__ volatile(".fill 10000, 1, 0x90");
#else
    __asm__ volatile(".rept 10000; .loc 1 1; nop; .endr");
#endif
}

FRAME static void leaf(void) {
    for (unsigned i = 0; i < 500000; i++)
        sink++;
}

FRAME static void work(void) {
    volatile char locals[100] = {1};

    for (clock_t end = clock() + BUSY_TICKS; clock() < end;)
        leaf();
    usleep(WAIT_US);
    sink += (unsigned)locals[0];
}

__attribute__((always_inline)) static inline void middle(void) {
    work();
    sink += 2;
}

FRAME void outer(void) {
    middle();
    sink += 3;
}

int main(void) {
    outer();
    return sink == 0;
}

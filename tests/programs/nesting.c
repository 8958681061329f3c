/* Stacks of known shapes: `nesting N` recurses N deep, and then makes tail and library calls. */
#include <stdlib.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, used))

enum { TAIL_CALLS = 1000, LIBRARY_CALLS = 50 };

static volatile int sink;

static KEEP void recurse(long levels) {
    if (levels > 1)
        recurse(levels - 1);
    sink++;
}

static KEEP void pong(int left);

static KEEP void ping(int left) {
    sink++;
    pong(left - 1);
}

static KEEP void pong(int left) {
    sink--;
    if (left > 0)
        ping(left);
}

int main(int argc, char **argv) {
    recurse(argc > 1 ? strtol(argv[1], NULL, 10) : 1);
    ping(TAIL_CALLS);
    for (int i = 0; i < LIBRARY_CALLS; i++)
        sink += getppid() > 0;
    return EXIT_SUCCESS;
}

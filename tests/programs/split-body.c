/* gcc -O2 inlines the first test of flush() into its callers, which then call flush.part.0. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int flush(int pages);
int drain(void);
int flush_one(void);
int flush_some(void);

static volatile int dirty;

int flush(int pages) {
    if (!dirty)
        return 0;
    for (int page = 0; page < pages; page++) {
        if (page == 70)
            printf("%d of %d\n", page, pages);
        if (page == 80)
            printf("%d of %d by now\n", page, pages);
        if (page == 90)
            printf("%d of %d at last\n", page, pages);
        fflush(stdout);
    }
    usleep(3000000);
    if (pages == 98)
        puts("many");
    if (pages == 99)
        puts("more");
    return 1;
}

int flush_one(void) {
    return flush(1) + 1;
}

int flush_some(void) {
    return flush(dirty + 2) + 1;
}

/* gcc 14 calls the rest of a function instead of jumping there. This does so with any version. */
static int rest_of_drain(void) __asm__("drain.part.0");

__attribute__((noinline)) static int rest_of_drain(void) {
    return dirty;
}

int drain(void) {
    usleep(300000);
    return rest_of_drain() + 1;
}

/* With an argument, the call goes through the function's own entry. */
int main(int argc, char **argv) {
    int (*volatile whole)(int) = flush;
    int (*volatile late)(void) = drain;

    dirty = argc > 0;
    if (argc > 1 && strcmp(argv[1], "drain") == 0)
        return late() != 2;
    return argc > 1 ? whole(2) != 1 : flush_some() != 2;
}

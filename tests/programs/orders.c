/* Usage: orders FAULT [WAIT]. Serves a few orders, of which one goes wrong in that way. */
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define STEP __attribute__((noinline))

enum { ORDERS = 21, BAD_ORDER = 15, STEP_US = 200, FAULT_US = 400000 };

static const char *fault;

static inline __attribute__((always_inline, no_instrument_function)) void burn(long us) {
    struct timespec start, now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do {
        for (volatile int i = 0; i < 20000; i++)
            continue;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000000 + (now.tv_nsec - start.tv_nsec) / 1000 < us);
}

STEP static void check_stock(int order) {
    burn(STEP_US);
    if (order == BAD_ORDER && strcmp(fault, "spin") == 0)
        burn(FAULT_US);
}

STEP static void charge_card(int order) {
    burn(STEP_US);
    if (order == BAD_ORDER && strcmp(fault, "wait") == 0)
        usleep(FAULT_US);
    if (order == BAD_ORDER && strcmp(fault, "crash") == 0)
        raise(SIGKILL);
    __asm__ volatile("");
}

void serve_order(int order);

STEP void serve_order(int order) {
    check_stock(order);
    charge_card(order);
    if (strcmp(fault, "twice") == 0)
        charge_card(order);
    __asm__ volatile("");
}

int main(int argc, char **argv) {
    char go;

    fault = argc > 1 ? argv[1] : "";
    if (argc > 2 && (write(STDOUT_FILENO, "ready\n", 6) < 0 || read(STDIN_FILENO, &go, 1) < 0))
        return 1;
    for (int order = 0; order < ORDERS; order++)
        serve_order(order);
    return 0;
}

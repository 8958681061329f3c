/* Prints the nanoseconds that one call of step() takes, or with an argument two rdtscs. */
#include <stdio.h>

#include "stopwatch.h"

/* Twice round a default ring for the warm-up, and some ten times for the measure. */
enum { WARM_UP = 1 << 17, CALLS = 600000 };

unsigned step(unsigned value);

static double time_calls(unsigned count) {
    double start_ns = now_ns();

    for (unsigned done = 0; done < count;)
        done = step(done);
    return (now_ns() - start_ns) / count;
}

static double time_clock_pairs(unsigned count) {
    double start_ns = now_ns();

    for (unsigned done = 0; done < count; done++)
        __asm__ volatile("rdtsc; rdtsc" : : : "rax", "rdx");
    return (now_ns() - start_ns) / count;
}

int main(int argc, __attribute__((unused)) char **argv) {
    double (*measure)(unsigned) = argc > 1 ? time_clock_pairs : time_calls;

    measure(WARM_UP);
    printf("%f\n", measure(CALLS));
}

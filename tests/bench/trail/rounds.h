/* The main() of a program whose work is one top-level function, called over and over. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "stopwatch.h"

/* Prints the nanoseconds that a round took on average, and how many began in the last second. */
static inline int run_rounds(int argc, char **argv, void (*top_level)(void)) {
    long rounds = argc == 2 ? strtol(argv[1], NULL, 10) : 0, recent = 0;
    double *began_ns = rounds > 0 ? (double *)calloc((size_t)rounds, sizeof(double)) : NULL;

    if (!began_ns) {
        fprintf(stderr, "usage: %s ROUNDS\n", argv[0]);
        return 2;
    }
    for (long round = 0; round < rounds; round++) {
        began_ns[round] = now_ns();
        top_level();
    }

    double end_ns = now_ns();
    while (recent < rounds && began_ns[rounds - 1 - recent] >= end_ns - 1e9)
        recent++;
    printf("%f %ld\n", (end_ns - began_ns[0]) / (double)rounds, recent);
    free(began_ns);
    return 0;
}

/* What the benchmarks share. Whatever cannot do its job ends the program with a message. */
#pragma once

#include "common/array.h"
#include "common/clock.h"

#define ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})

_Noreturn void die(const char *pattern, ...) _printf_(1, 2);

/* Never freed. */
char *format(const char *pattern, ...) _printf_(1, 2);
char *built(const char *relative);

static inline double now_ms(void) {
    return (double)clock_ns(CLOCK_MONOTONIC) / (double)NS_PER_MS;
}

typedef struct Cost {
    double ms;
    double peak_mib;
} Cost;

/* Runs a command, which must succeed, and discards its output. */
Cost run_command(const char *const *argv);

/* Runs a command, which must succeed, and returns its output for the caller to free. */
char *output_of(const char *const *argv);

void write_text(const char *path, const char *text);

/* Keeps the calling thread to that CPU. -1 does nothing. */
void pin_to(int cpu);

typedef ARRAY(double) Figures;

void figures_add(Figures *figures, double figure);

/* Sorts them. 0.5 gives the median. */
double figures_quantile(Figures *figures, double fraction);

/* Each prints a line with the figure and its verdict. */
void expect_at_least(double target, double figure, const char *what, ...) _printf_(3, 4);
void expect_at_most(double target, double figure, const char *what, ...) _printf_(3, 4);

/* The exit code: 1 if any target was missed. */
int verdict(void);

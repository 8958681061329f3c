/* What the tests of the sample engine share. */
#pragma once

#include "tests/support/daemon.h"

/* Gives tests/programs/stacks.c a command, and returns the CPU time that its main thread spent. */
int64_t perform(Child *target, const char *command);

/*
 * The stack of each sample and wait, outermost first: one a line, as "a;b;c". A wait leaves out the
 * helpers through which glibc enters the kernel, as those differ between its releases.
 */
char *stacks_of(const char *recording);

/* How many lines contain `part`. */
size_t count_lines(const char *text, const char *part);

/* There are at least `least` stacks with `leaf` in them, and every one has `whole` in it. */
void assert_stacks(const char *stacks, const char *leaf, const char *whole, size_t least);

/* A figure of the report's, for a function that must be in it. */
int64_t figure_of(json_object *report, const char *function, const char *pointer);

/* Debian's, as one process that serves the scratch directory on scratch("nginx.sock"). */
Child *nginx_start(const char *directives);

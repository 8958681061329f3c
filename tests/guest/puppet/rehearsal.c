#include "tests/guest/puppet/rehearsal.h"

#include <err.h>
#include <pthread.h>
#include <string.h>

#include "common/macro.h"

static volatile unsigned long sink;

static unsigned long scramble(unsigned long x) {
    return x * 6364136223846793005UL + 1442695040888963407UL;
}

static __attribute__((noinline)) int compare(const void *a, const void *b) {
    return COMPARE(*(const unsigned long *)a, *(const unsigned long *)b);
}

/* Indirect calls, from the C library back into the program. */
static void *sort(_unused_ void *unused) {
    unsigned long numbers[1000] = {1};

    for (size_t i = 1; i < ELEMENTSOF(numbers); i++)
        numbers[i] = scramble(numbers[i - 1]);
    qsort(numbers, ELEMENTSOF(numbers), sizeof(numbers[0]), compare);
    sink = numbers[0];
    return NULL;
}

/* Deep and varied library code. */
static void *format(_unused_ void *unused) {
    unsigned long number = 2;
    char text[64];

    for (int i = 0; i < 300; i++) {
        number = scramble(number);
        snprintf(text, sizeof(text), "%lu %g", number >> (i % 64), (double)number / 7);
        sink = strtoul(text, NULL, 10) + strlen(text);
    }
    return NULL;
}

static __attribute__((noinline)) void leaf(void) {
    sink++;
}

static __attribute__((noinline)) void branch(unsigned long seed, unsigned depth) {
    void (*volatile indirect)(unsigned long, unsigned) = branch;

    if (depth == 0) {
        leaf();
    } else {
        for (unsigned long i = 0; i <= seed >> 62; i++)
            indirect(scramble(seed + i), depth - 1);
    }
    sink++;
}

/* Indirect recursion in an irregular tree. */
static void *climb(_unused_ void *unused) {
    branch(scramble(scramble(3)), 10);
    return NULL;
}

void rehearse(void) {
    void *(*const parts[REHEARSAL_THREADS])(void *) = {sort, format, climb};

    for (size_t i = 0; i < ELEMENTSOF(parts); i++) {
        pthread_t thread;

        if (pthread_create(&thread, NULL, parts[i], NULL) || pthread_join(thread, NULL))
            errx(EXIT_FAILURE, "cannot run a thread");
    }
}

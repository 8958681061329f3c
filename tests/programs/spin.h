/* Defines a function that spends 50 ms of its thread's CPU time, however busy the machine is. */
#pragma once

#include <stdint.h>
#include <time.h>

static inline int64_t thread_cpu_ms(void) {
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#define SPINNER(name)                                                    \
    void name(void);                                                     \
    __attribute__((noinline)) void name(void) {                          \
        for (int64_t end = thread_cpu_ms() + 50; thread_cpu_ms() < end;) \
            for (volatile int i = 0; i < 100000; i++)                    \
                continue;                                                \
    }

/*
 * Leaves the usual order of calls and returns in the way that its argument names. Each scene calls
 * mark() at places whose stacks the tests know.
 */
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "detours.h"

static jmp_buf escape;

FRAME(third) {
    mark();
    longjmp(escape, 1);
}
FRAME(second) {
    third();
    KEEP_FRAME();
}
FRAME(first) {
    second();
    KEEP_FRAME();
}

FRAME(longjmps) {
    for (volatile int i = 0; i < ROUNDS; i++)
        if (setjmp(escape) == 0)
            first();
        else
            mark();
}

/* The second level of five is the one to go back to, and it does not return in between. */
OPAQUE void descend(int level) {
    if (level == 5)
        longjmp(escape, 1);
    if (level != 2)
        descend(level + 1);
    for (volatile int i = 0; level == 2 && i < ROUNDS; i++)
        if (setjmp(escape) == 0)
            descend(level + 1);
        else
            mark();
    KEEP_FRAME();
}

FRAME(recursion) {
    descend(1);
    KEEP_FRAME();
}

void odd(int n);

OPAQUE void even(int n) {
    mark();
    if (n > 0)
        odd(n - 1);
}

OPAQUE void odd(int n) {
    even(n - 1);
}

FRAME(tail_calls) {
    even(2 * ROUNDS - 2);
    KEEP_FRAME();
}

FRAME(chosen) {
    mark();
    KEEP_FRAME();
}

void (*choose(void))(void) {
    return chosen;
}

void indirect(void) __attribute__((ifunc("choose")));

#if defined(RETPOLINE) && !defined(__clang__)
__attribute__((indirect_branch("thunk")))
#endif
FRAME(stubs) {
    void (*volatile pointer)(void) = chosen;

    for (int i = 0; i < ROUNDS; i++) {
        getppid();
        indirect();
        pointer();
        __asm__ volatile("call 1f\n1: pop %%rax" ::: "rax", "memory");
    }
}

__attribute__((cold)) FRAME(rarely) {
    mark();
    KEEP_FRAME();
}

OPAQUE void split(int level) {
    if (level > 0) {
        rarely();
        split(level - 1);
        rarely();
    }
    mark();
    KEEP_FRAME();
}

FRAME(cold_parts) {
    for (int i = 0; i < ROUNDS; i++)
        split(2);
}

static ucontext_t home, contexts[2];

/* Every context leaves by this one call, so its return address does not tell them apart. */
OPAQUE void pass(ucontext_t *from, ucontext_t *to) {
    swapcontext(from, to);
    KEEP_FRAME();
}

FRAME(ping_step) {
    pass(&contexts[0], &contexts[1]);
    mark();
    KEEP_FRAME();
}
FRAME(pong_step) {
    swapcontext(&contexts[1], &home);
    mark();
    KEEP_FRAME();
}

FRAME(ping) {
    for (;;)
        ping_step();
}
FRAME(pong) {
    for (;;)
        pong_step();
}

FRAME(coroutines) {
    static char stacks[2][1 << 16];

    for (int i = 0; i < 2; i++) {
        getcontext(&contexts[i]);
        contexts[i].uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = sizeof(stacks[i])};
        makecontext(&contexts[i], i == 0 ? ping : pong, 0);
    }
    pass(&home, &contexts[0]);
    for (int i = 0; i < ROUNDS; i++) {
        pass(&home, &contexts[0]);
        mark();
    }
}

static sigjmp_buf recovery;

OPAQUE void handler(int number) {
    if (number == 0)
        __asm__ volatile("int3");
    mark();
    if (number == SIGSEGV)
        siglongjmp(recovery, 1);
    KEEP_FRAME();
}

FRAME(trap) {
    __asm__ volatile("int3");
    mark();
    KEEP_FRAME();
}

OPAQUE void fault(volatile int *nowhere) {
    *nowhere = 0; // NOLINT(clang-analyzer-core.NullDereference)
}

FRAME(traps) {
    signal(SIGTRAP, handler);
    for (int i = 0; i < ROUNDS; i++) {
        trap();
        handler(0);
    }
}

FRAME(faults) {
    signal(SIGSEGV, handler);
    for (volatile int i = 0; i < ROUNDS; i++)
        if (sigsetjmp(recovery, 1) == 0)
            fault(NULL);
        else
            mark();
}

/* Busy for long enough at the bottom that a small ring holds nothing of the way down. */
FRAME(bottom) {
    for (int i = 0; i < 100 * ROUNDS; i++)
        mark();
    longjmp(escape, 1);
}

FRAME(catcher) {
    if (setjmp(escape) == 0)
        bottom();
    KEEP_FRAME();
}

FRAME(deep) {
    catcher();
    KEEP_FRAME();
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {
        {"longjmps", longjmps}, {"recursion", recursion},   {"tail_calls", tail_calls},
        {"stubs", stubs},       {"cold_parts", cold_parts}, {"coroutines", coroutines},
        {"traps", traps},       {"faults", faults},         {"deep", deep},
    };

    for (size_t i = 0; argc == 2 && i < sizeof(scenes) / sizeof(scenes[0]); i++)
        if (strcmp(argv[1], scenes[i].name) == 0) {
            scenes[i].play();
            _exit(EXIT_SUCCESS);
        }
    return EXIT_FAILURE;
}

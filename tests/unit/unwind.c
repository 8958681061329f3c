/*
 * Steps through a program and unwinds at every instruction: prologues, epilogues, PLT stubs, the
 * lazy binder, the vDSO and a signal frame. The calls and returns on the way tell the true stack.
 */
#include "common/symbols/unwind.h"

#include <linux/perf_event.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "tests/support/support.h"
#include "tests/unit/live-space.h"

SUITE(unwind);

typedef enum Capture { ALL_REGISTERS, FRAME_POINTERS, ASLEEP } Capture;

enum { LITTLE_STACK_BYTES = 256 };

typedef struct Tour {
    pid_t pid;
    struct user_regs_struct registers;
    int pending_signal;
    uint8_t memory[16 * KIB];
    uint64_t chain[PERF_MAX_STACK_DEPTH];
    ARRAY(BacktraceFrame) callers; /* Outermost first, from main() on. */
} Tour;

static void await_stop(Tour *tour) {
    int status;

    if (waitpid(tour->pid, &status, 0) < 0 || !WIFSTOPPED(status) ||
        ptrace(PTRACE_GETREGS, tour->pid, NULL, &tour->registers) < 0)
        cr_assert_fail("the program is gone");
    tour->pending_signal = WSTOPSIG(status) == SIGUSR1 ? SIGUSR1 : 0;
}

static void start(Tour *tour, const char *name) {
    const char *path = program(name);

    tour->pid = fork();
    cr_assert_geq(tour->pid, 0);
    if (tour->pid == 0) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        execl(path, path, "tour", NULL);
        _exit(1);
    }
    await_stop(tour);
    cr_assert_eq(ptrace(PTRACE_SETOPTIONS, tour->pid, NULL, PTRACE_O_EXITKILL), 0);
    cr_assert_eq(ptrace(PTRACE_CONT, tour->pid, NULL, NULL), 0);
    await_stop(tour);
}

static size_t peek(const Tour *tour, uint64_t address, void *buffer, size_t size) {
    ssize_t n = process_vm_readv(tour->pid, &(struct iovec){buffer, size}, 1,
                                 &(struct iovec){(void *)address, size}, 1, 0);

    return n > 0 ? (size_t)n : 0;
}

static void add_caller(Tour *tour, uint64_t address, uint64_t sp) {
    if (ARRAY_PUSH(&tour->callers, (BacktraceFrame){address, sp}) < 0)
        cr_assert_fail("out of memory");
}

static void step(Tour *tour) {
    struct user_regs_struct before = tour->registers, *now = &tour->registers;
    int signal = tour->pending_signal;
    uint64_t top = 0;

    ptrace(PTRACE_SINGLESTEP, tour->pid, NULL, (long)signal);
    await_stop(tour);
    peek(tour, now->rsp, &top, sizeof(top));

    if (signal) {
        add_caller(tour, before.rip, before.rsp);
        add_caller(tour, top - 1, now->rsp + WORD_BYTES);
    } else if (now->rsp == before.rsp - WORD_BYTES && top - before.rip <= 8 && top != now->rip &&
               top != before.rip) {
        add_caller(tour, top - 1, before.rsp);
    }
    while (tour->callers.count > 0 && tour->callers.items[tour->callers.count - 1].sp <= now->rsp)
        tour->callers.count--;
}

static bool just_called(const Tour *tour) {
    return tour->callers.items[tour->callers.count - 1].sp == tour->registers.rsp + WORD_BYTES;
}

/* As the kernel does it. */
static Bytes walk_frame_pointers(Tour *tour) {
    uint64_t frame[2] = {tour->registers.rbp};
    size_t count = 0;

    while (count < ELEMENTSOF(tour->chain) - 1 && peek(tour, frame[0], frame, sizeof(frame)))
        tour->chain[count++] = frame[1];
    return (Bytes){(uint8_t *)tour->chain, count * WORD_BYTES};
}

static Sample take_sample(Tour *tour, Capture capture) {
    const struct user_regs_struct *r = &tour->registers;
    size_t size = peek(tour, r->rsp, tour->memory,
                       capture == FRAME_POINTERS ? LITTLE_STACK_BYTES : sizeof(tour->memory));
    Sample sample = {
        .machine = {
            .registers = {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp, r->r8,
                          r->r9, r->r10, r->r11, r->r12, r->r13, r->r14, r->r15, r->rip},
            .known = REGISTER_BIT(REGISTER_IP) | REGISTER_BIT(REGISTER_SP),
            .stack_address = r->rsp,
            .stack = {tour->memory, size},
        }};

    if (capture == ALL_REGISTERS)
        sample.machine.known = REGISTER_BIT(REGISTER_CFA) - 1;
    if (capture == FRAME_POINTERS) {
        sample.machine.known |= REGISTER_BIT(REGISTER_BP);
        sample.callchain = walk_frame_pointers(tour);
    }
    return sample;
}

typedef enum Verdict { RIGHT, PARTIAL, WRONG } Verdict;

/* PARTIAL: frames are missing, and the stack says so. */
static Verdict judge(const Tour *tour, const Unwinder *unwinder, const Backtrace *stack) {
    size_t depth = tour->callers.count;
    bool skipping = false, skipped = false;

    for (size_t i = 1; i < stack->frames.count && depth > 0; i++) {
        const BacktraceFrame *frame = &stack->frames.items[i];

        if (frame->symbol == unwinder->skipped) {
            skipping = skipped = true;
            continue;
        }
        while (skipping && depth > 1 && tour->callers.items[depth - 1].address != frame->address)
            depth--;

        const BacktraceFrame *caller = &tour->callers.items[--depth];
        bool in_copy = caller->sp <= tour->registers.rsp + LITTLE_STACK_BYTES;
        if (frame->address != caller->address ||
            (frame->sp != caller->sp && (frame->sp || in_copy)))
            return WRONG;
        skipping = false;
    }
    if (!stack->complete)
        return PARTIAL;
    return depth > 0 ? WRONG : skipped ? PARTIAL : RIGHT;
}

static const char *describe(const Backtrace *stack) {
    const char *text = stack->complete ? "complete:" : "cut:";

    ARRAY_FOREACH(frame, &stack->frames)
        text = format("%s %s (%jx)", text, frame->symbol->name, frame->address);
    return text;
}

/* No stack may be wrong, and those in the program's own code must be whole. */
static void take_tour(const char *name, Capture capture) {
    SampleSettings settings = {.sample_type =
                                   capture == FRAME_POINTERS ? PERF_SAMPLE_CALLCHAIN : 0};
    _cleanup_(unwinder_clear) Unwinder unwinder = {0};
    _cleanup_(backtrace_clear) Backtrace stack = {0};
    _cleanup_(strings_clear) Strings visited = {0};
    Tour tour = {0};
    bool touring = false;

    start(&tour, name);
    Trace *trace = trace_of_process(tour.pid);
    cr_assert_eq(unwinder_init(&unwinder, trace->symbols, trace->spaces.items[0],
                               settings.sample_type & PERF_SAMPLE_CALLCHAIN),
                 0);

    for (; !touring || tour.callers.count > 0; step(&tour)) {
        Sample sample = take_sample(&tour, capture);
        if (unwind(&unwinder, &sample, &stack) < 0)
            cr_assert_fail("out of memory");

        const Symbol *leaf = stack.frames.items[0].symbol;
        touring |= streq(leaf->name, "tour");
        if (!touring)
            continue;

        const char *place = leaf->image && *leaf->image == '[' ? leaf->image : leaf->name;
        if (!strings_contain(&visited, place))
            cr_assert_eq(strings_add(&visited, "%s", place), 0);

        /* Nobody falls asleep in a prologue, so here it is the callers that are put to the test. */
        if (capture == ASLEEP && !just_called(&tour))
            continue;

        bool own = leaf->kind == SYMBOL_FUNCTION && streq(path_basename(leaf->image ?: ""), name);
        bool must_be_whole = capture == ALL_REGISTERS || (own && !streq(leaf->name, "handler"));
        Verdict verdict = judge(&tour, &unwinder, &stack);
        if (verdict == WRONG || (verdict == PARTIAL && must_be_whole))
            cr_assert_fail("%zu calls below main(), but %s", tour.callers.count, describe(&stack));
    }
    kill(tour.pid, SIGKILL);
    waitpid(tour.pid, NULL, 0);
    array_clear(&tour.callers);

    const char *sights[] = {"churn", "clock_gettime@plt", "[vdso]", "handler", STATE_SIGNAL};
    for (size_t i = 0; i < ELEMENTSOF(sights); i++)
        cr_assert(strings_contain(&visited, sights[i]), "never in %s", sights[i]);
}

Test(unwind, without_frame_pointers) {
    take_tour("stacks", ALL_REGISTERS);
}

Test(unwind, unoptimized) {
    take_tour("stacks-O0", ALL_REGISTERS);
}

Test(unwind, without_cfi) {
    take_tour("stacks-no-cfi", ALL_REGISTERS);
}

Test(unwind, by_the_kernels_chain_and_a_little_stack) {
    take_tour("stacks-fp", FRAME_POINTERS);
}

Test(unwind, without_knowing_rbp) {
    take_tour("stacks-O0", ASLEEP);
}

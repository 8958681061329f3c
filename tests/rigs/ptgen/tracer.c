#include "tests/rigs/ptgen/tracer.h"

enum {
    RETURN_STACK_DEPTH = 64,
    MAX_NESTED_SIGNALS = 16,
    KERNEL_TICKS = 400,  /* the least that a visit to the kernel takes */
    SWITCH_TICKS = 5000, /* a longer absence than this was spent off the CPU */
    PUBLISH_EVERY = 4096,
    MAX_LOST_INSTRUCTIONS = 500,
    MAX_PSB_DELAY = 8,
    FREQUENCY_CHANGE_EVERY = 30000, /* instructions, if awkward */
};

#define NEVER UINT64_MAX

typedef enum State {
    STATE_KERNEL,
    STATE_TRACING,
    STATE_FILTERED, /* in user mode, outside the address filter */
    STATE_OVERFLOW,
    STATE_FINISHED,
} State;

struct Tracer {
    Machine *machine;
    const Settings *settings;
    Spool *stream;
    Spool *truth;
    size_t n_truths;
    Packets packets;
    State state;
    uint64_t random;

    const Instruction *current; /* begun, but not yet retired */
    bool after_sigreturn;

    /* Both stacks forget their oldest entries. */
    uint64_t returns[RETURN_STACK_DEPTH];
    size_t returns_top, n_returns;
    const Instruction *interrupted[MAX_NESTED_SIGNALS];
    size_t n_interrupted;

    uint64_t psb_due_size;
    /* Counted in instructions: */
    uint64_t steps, next_check, next_psb, next_interrupt, next_overflow, overflow_end, next_cbr;
};

static uint64_t random_below(Tracer *t, uint64_t bound) {
    t->random = t->random * UINT64_C(6364136223846793005) + 1; /* Knuth's MMIX multiplier */
    return (t->random >> 24) % bound;
}

static uint64_t schedule(Tracer *t, uint64_t mean) {
    return mean == 0 ? NEVER : t->steps + 1 + random_below(t, 2 * mean);
}

static int open_spool(const Machine *machine, pid_t tid, const char *suffix, Spool **ret) {
    char name[32];

    snprintf(name, sizeof(name), "%d.%s", tid, suffix);
    return spool_open(machine->directory, name, ret);
}

DEFINE_CLEANUP(Tracer *, tracer_free)

int tracer_new(Machine *machine, pid_t tid, uint64_t seed, Tracer **ret) {
    _cleanup_(tracer_freep) Tracer *t = malloc(sizeof(*t));
    if (!t)
        return -ENOMEM;

    *t = (Tracer){.machine = machine, .settings = &machine->settings, .random = seed};
    t->next_interrupt = schedule(t, t->settings->interrupt_every);
    t->next_overflow = schedule(t, t->settings->overflow_every);
    t->next_cbr = schedule(t, t->settings->awkward ? FREQUENCY_CHANGE_EVERY : 0);

    int r = open_spool(machine, tid, "pt", &t->stream);
    if (r >= 0)
        r = open_spool(machine, tid, "truth", &t->truth);
    if (r >= 0)
        r = packets_init(&t->packets, t->settings, t->stream->data, SPOOL_CAPACITY);
    if (r < 0)
        return r;

    *ret = TAKE_PTR(t);
    return 0;
}

void tracer_free(Tracer *t) {
    packets_clear(&t->packets);
    spool_close(t->stream);
    spool_close(t->truth);
    free(t);
}

static Truth *note(Tracer *t, TruthKind kind, uint64_t from, uint64_t to) {
    Truth *truth = (Truth *)t->truth->data + t->n_truths++;

    *truth = (Truth){from, to, t->packets.tsc, t->packets.size, kind};
    return truth;
}

static void publish_time(Tracer *t) {
    uint64_t seen = t->machine->clock;

    while (seen < t->packets.tsc &&
           !atomic_compare_exchange_weak(&t->machine->clock, &seen, t->packets.tsc))
        continue;
}

static bool passes_filter(const Tracer *t, uint64_t ip) {
    return ip >= t->settings->filter_start && ip < t->settings->filter_end;
}

/* `ip` is the instruction that runs next, whether traced or not. */
static void write_psb(Tracer *t, uint64_t ip) {
    bool tracing = t->state == STATE_TRACING;
    bool stray = t->state == STATE_KERNEL && t->settings->awkward && passes_filter(t, ip);
    uint64_t offset = packets_psb(&t->packets, tracing || stray ? ip : 0, stray);

    note(t, TRUTH_PSB, tracing ? ip : 0, 0)->offset = offset;
    t->psb_due_size = offset + (2 * KIB << t->settings->psb_period);
    t->next_psb = NEVER;
    t->n_returns = 0;
}

static void enable(Tracer *t, uint64_t ip) {
    t->state = passes_filter(t, ip) ? STATE_TRACING : STATE_FILTERED;
    if (t->state == STATE_TRACING)
        packets_enable(&t->packets, ip);
    if (!t->settings->kernel)
        t->n_returns = 0;
}

/* Only here do the stream and the truth agree to the instruction, so only here are they kept. */
static void enter_kernel(Tracer *t) {
    if (t->state == STATE_OVERFLOW)
        packets_overflow(&t->packets, 0);
    if (t->state == STATE_FILTERED)
        packets_keep_time(&t->packets);
    t->state = STATE_KERNEL;
    t->stream->committed = t->packets.size;
    t->truth->committed = t->n_truths * sizeof(Truth);
    publish_time(t);

    if (--t->machine->n_running == 0 && t->machine->full)
        _exit(EXIT_SUCCESS);
}

static void leave_kernel(Tracer *t, uint64_t ip) {
    uint64_t stay = KERNEL_TICKS + (t->settings->awkward ? random_below(t, SWITCH_TICKS) : 0);
    uint64_t now = MAX(t->packets.tsc, t->machine->clock) + stay;
    bool switched = t->packets.settings->always_switch || now - t->packets.tsc > SWITCH_TICKS ||
                    t->packets.tsc < t->machine->last_mapping;

    t->machine->n_running++;
    if (switched) {
        packets_restart(&t->packets, now);
        t->n_returns = 0;
    } else {
        t->packets.tsc = now;
    }
    if (t->packets.size >= t->psb_due_size)
        write_psb(t, ip);
    enable(t, ip);
}

/* Leaves user mode just before the instruction at `ip`. */
static void interrupt(Tracer *t, uint64_t ip) {
    if (t->state == STATE_TRACING) {
        note(t, TRUTH_INTERRUPT, ip, 0);
        packets_interrupt(&t->packets, ip);
    }
    enter_kernel(t);
}

static void finish_at(Tracer *t, uint64_t ip) {
    if (t->state != STATE_KERNEL && t->state != STATE_FINISHED)
        interrupt(t, ip);
    t->state = STATE_FINISHED;
}

void tracer_finish(Tracer *t) {
    finish_at(t, t->current ? t->current->address : 0);
}

static void push_return(Tracer *t, uint64_t address) {
    t->returns[t->returns_top++ % RETURN_STACK_DEPTH] = address;
    t->n_returns = MIN(t->n_returns + 1, (size_t)RETURN_STACK_DEPTH);
}

/*
 * Decoders disagree on whether an uncompressed return pops their stack. Forgetting every older
 * call at a mismatch makes a stream that is right either way.
 */
static bool compress_return(Tracer *t, uint64_t target) {
    bool matches = !t->settings->no_return_compression && t->n_returns > 0 &&
                   t->returns[--t->returns_top % RETURN_STACK_DEPTH] == target;

    t->n_returns = matches ? t->n_returns - 1 : 0;
    return matches;
}

/* Packets are lost from a packet's end on, so that it is plain which calls can still be decoded. */
static void overflow(Tracer *t, uint64_t ip) {
    packets_flush(&t->packets);
    note(t, TRUTH_OVERFLOW, ip, 0);
    t->state = STATE_OVERFLOW;
    t->next_check = t->overflow_end = t->steps + 1 + random_below(t, MAX_LOST_INSTRUCTIONS);
    t->next_overflow = schedule(t, t->settings->overflow_every);
}

static void retire_branch(Tracer *t, const Instruction *branch, uint64_t to) {
    uint64_t next = branch->address + branch->size;

    if (branch->kind == INSTRUCTION_CALL) {
        note(t, TRUTH_CALL, branch->address, to);
        if (branch->target != next)
            push_return(t, next);
    } else if (branch->kind == INSTRUCTION_RETURN) {
        note(t, TRUTH_RETURN, branch->address, to);
    }

    if (!passes_filter(t, to)) {
        bool direct = branch->target != 0 && branch->kind != INSTRUCTION_CONDITIONAL;

        packets_disable(&t->packets, direct && t->settings->skylake ? 0 : to);
        t->state = STATE_FILTERED;
        return;
    }

    if (branch->kind == INSTRUCTION_CONDITIONAL)
        packets_tnt(&t->packets, to != next);
    else if (branch->kind == INSTRUCTION_RETURN && compress_return(t, to))
        packets_tnt(&t->packets, true);
    else if (branch->target == 0)
        packets_tip(&t->packets, to, branch->kind != INSTRUCTION_RETURN);
    else
        return;

    if (t->steps >= t->next_overflow) {
        overflow(t, to);
    } else if (t->packets.size >= t->psb_due_size && t->next_psb == NEVER) {
        t->next_psb = t->steps + random_below(t, MAX_PSB_DELAY);
        t->next_check = MIN(t->next_check, t->next_psb);
    }
}

static bool is_handler(const Tracer *t, uint64_t ip) {
    for (uint64_t left = t->machine->signals_handled; left != 0; left &= left - 1)
        if (t->machine->handlers[__builtin_ctzll(left) + 1] == ip)
            return true;
    return false;
}

/* An indirect call of a function that is also a signal handler is mistaken for a signal. */
static bool can_lead_to(const Tracer *t, const Instruction *from, uint64_t ip) {
    if (from->kind == INSTRUCTION_PLAIN || from->kind == INSTRUCTION_CONDITIONAL)
        return ip == from->address + from->size || ip == from->target;
    return from->target != 0 ? ip == from->target : !is_handler(t, ip);
}

/*
 * QEMU does not say where a signal struck, and hides the outcome of a branch just before it. So the
 * signal is taken to arrive ahead of the last instruction begun, which retires after sigreturn.
 * For a fault that is the plain truth.
 */
static void deliver_signal(Tracer *t, uint64_t handler) {
    note(t, TRUTH_SIGNAL, t->current ? t->current->address : 0, handler);
    if (!t->after_sigreturn)
        t->interrupted[t->n_interrupted++ % MAX_NESTED_SIGNALS] = t->current;
    t->current = NULL;
}

void tracer_sigreturn(Tracer *t) {
    t->after_sigreturn = t->n_interrupted > 0;
}

static void resume(Tracer *t, uint64_t ip) {
    if (is_handler(t, ip)) {
        deliver_signal(t, ip);
    } else if (t->after_sigreturn) {
        const Instruction *interrupted = t->interrupted[--t->n_interrupted % MAX_NESTED_SIGNALS];

        if (interrupted && interrupted->address != ip && can_lead_to(t, interrupted, ip)) {
            t->current = interrupted;
            ip = interrupted->address;
        }
        note(t, TRUTH_SIGRETURN, 0, ip);
    }
    t->after_sigreturn = false;
    leave_kernel(t, ip);
}

static bool is_full(const Tracer *t) {
    return t->packets.size >= t->settings->limit ||
           t->n_truths * sizeof(Truth) >= SPOOL_CAPACITY - MIB;
}

/* All that happens between two instructions, rather than because of one. */
static void run_scheduled(Tracer *t, uint64_t ip) {
    publish_time(t);
    if (is_full(t))
        t->machine->full = true;
    if (t->machine->full) {
        finish_at(t, ip);
        return;
    }

    if (t->state == STATE_OVERFLOW && t->steps >= t->overflow_end) {
        t->state = passes_filter(t, ip) ? STATE_TRACING : STATE_FILTERED;
        t->n_returns = 0;
        packets_overflow(&t->packets, t->state == STATE_TRACING ? ip : 0);
    }
    if (t->steps >= t->next_psb) {
        t->next_psb = NEVER;
        if (t->settings->awkward && random_below(t, 2))
            t->next_interrupt = t->steps; /* The PSB then comes just before a TIP.PGE. */
        else if (t->state == STATE_TRACING)
            write_psb(t, ip);
    }
    if (t->state == STATE_FILTERED) {
        packets_keep_time(&t->packets);
        if (t->packets.size >= t->psb_due_size)
            write_psb(t, ip);
    }
    if (t->steps >= t->next_cbr && t->state != STATE_OVERFLOW) {
        t->next_cbr = schedule(t, FREQUENCY_CHANGE_EVERY);
        packets_change_frequency(&t->packets, CPU_BUS_RATIO + random_below(t, CPU_BUS_RATIO));
    }
    if (t->steps >= t->next_interrupt) {
        t->next_interrupt = schedule(t, t->settings->interrupt_every);
        interrupt(t, ip);
        leave_kernel(t, ip);
    }

    t->next_check = MIN(MIN(t->next_psb, t->next_interrupt), t->steps + PUBLISH_EVERY);
    if (t->state == STATE_OVERFLOW)
        t->next_check = MIN(t->next_check, t->overflow_end);
}

static void retire(Tracer *t, const Instruction *done, uint64_t ip) {
    if (done->kind == INSTRUCTION_PLAIN)
        return;

    if (t->state == STATE_TRACING)
        retire_branch(t, done, ip);
    else if (t->state == STATE_FILTERED)
        enable(t, ip);

    /* A thread whose clock lags would seem to run code before another thread has mapped it. */
    if (t->packets.tsc < atomic_load_explicit(&t->machine->last_mapping, memory_order_relaxed)) {
        interrupt(t, ip);
        leave_kernel(t, ip);
    }
}

void tracer_step(Tracer *t, const Instruction *instruction) {
    uint64_t ip = instruction->address;

    if (unlikely(t->state == STATE_FINISHED))
        return;

    if (unlikely(t->state == STATE_KERNEL)) {
        resume(t, ip);
    } else if (unlikely(!can_lead_to(t, t->current, ip))) {
        /* QEMU begins an instruction anew for each round of a REP, and for some atomics. */
        if (ip == t->current->address)
            return;
        interrupt(t, t->current->address);
        deliver_signal(t, ip);
        leave_kernel(t, ip);
    }

    if (t->current)
        retire(t, t->current, ip);
    t->current = instruction;
    t->packets.tsc++;
    if (unlikely(++t->steps >= t->next_check))
        run_scheduled(t, ip);

    if (unlikely(instruction->kind == INSTRUCTION_SYSCALL) && t->state != STATE_FINISHED) {
        if (t->state == STATE_TRACING) {
            note(t, TRUTH_SYSCALL, ip, 0);
            packets_disable(&t->packets, 0);
        }
        t->current = NULL;
        enter_kernel(t);
    }
}

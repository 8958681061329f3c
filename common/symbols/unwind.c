#include "common/symbols/unwind.h"

#include <linux/perf_event.h>

#include "common/cursor.h"
#include "common/symbols/frame-guess.h"
#include "common/text.h"

typedef struct Walk {
    Unwinder *unwinder;
    Backtrace *stack;
    Machine machine;
    const Site *site;  /* Of the last frame found. */
    bool interrupted;  /* That frame was stopped anywhere, and not in a call. */
    Cursor chain;      /* The kernel's return addresses that are still to be used, */
    uint64_t chain_bp; /* and the frame pointer that it began with. */
    GeneratedCode generated;
} Walk;

int unwinder_init(Unwinder *unwinder, SymbolPool *pool, AddressSpace *space, bool by_callchain) {
    *unwinder = (Unwinder){
        .sites = {.space = space},
        .by_callchain = by_callchain,
        .signal = symbol_pool_state(pool, STATE_SIGNAL),
        .skipped = symbol_pool_state(pool, STATE_SKIPPED),
    };
    return unwinder->signal && unwinder->skipped ? 0 : -ENOMEM;
}

void unwinder_clear(Unwinder *unwinder) {
    sites_clear(&unwinder->sites);
}

BacktraceFrame unwinder_frame_at(const Unwinder *unwinder, const Site *site, uint64_t address) {
    if (site->rule && site->rule->signal)
        return (BacktraceFrame){address, .symbol = unwinder->signal};
    return (BacktraceFrame){address, .symbol = site->function.symbol, .inlined = site->inlined};
}

/* A return address may lie past the end of its function, so a caller goes by the byte before. */
static int add_frame(Walk *walk, uint64_t ip, uint64_t sp) {
    uint64_t address = walk->interrupted ? ip : ip - 1;
    const Site *site = walk->site = sites_get(&walk->unwinder->sites, address);
    if (!site)
        return -ENOMEM;

    BacktraceFrame frame = unwinder_frame_at(walk->unwinder, site, address);
    frame.sp = sp;
    return ARRAY_PUSH(&walk->stack->frames, frame);
}

/* Code that no table describes is taken to keep one, as that of most JIT compilers does. */
static bool keeps_frame_pointer(const Site *site) {
    if (site->go.kind != GO_FRAME_NONE)
        return site->go.depth > 0;
    return !site->rule || frame_rule_is_based_on(site->rule, REGISTER_BP);
}

static bool is_outermost(const Walk *walk) {
    const Machine *machine = &walk->machine;

    if (walk->site->rule)
        return walk->site->rule->outermost;
    if (walk->site->go.kind == GO_FRAME_OUTERMOST)
        return true;
    if (go_frame_has_depth(walk->site->go))
        return false;

    /* The ABI's mark. In a file that we lack, it may be just a register that holds 0. */
    return !walk->interrupted && walk->site->region && walk->site->region->image &&
           machine_knows(machine, REGISTER_BP) && machine->registers[REGISTER_BP] == 0;
}

/* Whether the kernel's chain goes on from the current frame. */
static bool reached_chain(const Walk *walk) {
    return walk->chain.left > 0 && machine_knows(&walk->machine, REGISTER_BP) &&
           walk->machine.registers[REGISTER_BP] == walk->chain_bp;
}

/* Of the last frame found, or of one that many further in. NULL without memory. */
static const Site *named_site(const Walk *walk, size_t inward) {
    const Backtrace *stack = walk->stack;

    return sites_get_named(&walk->unwinder->sites,
                           stack->frames.items[stack->frames.count - 1 - inward].address);
}

static bool frame_pointer_leads_to_code(const Walk *walk) {
    Machine caller = walk->machine;

    return machine_leave_by_frame_pointer(&caller) &&
           sites_is_code(&walk->unwinder->sites, caller.registers[REGISTER_IP] - 1);
}

/* Generated code goes by its name in the perf map or, where that is not at hand, by its callees. */
static bool is_python_trampoline(const Walk *walk) {
    enum { NEAR_FRAMES = 16 };
    size_t reach = frame_pointer_leads_to_code(walk) ? 1 : NEAR_FRAMES;

    for (size_t inward = 1; inward <= reach && inward < walk->stack->frames.count; inward++) {
        const Site *callee = named_site(walk, inward);

        if (callee && streq(callee->function.symbol->name, "_PyEval_EvalFrameDefault"))
            return true;
    }
    return skip_prefix(walk->site->function.symbol->name, "py::");
}

/* Around a call of duffzero() or duffcopy(), Go links in a frame that returns to the caller. */
static bool is_calling_duff(const Walk *walk) {
    const uint64_t *registers = walk->machine.registers;

    return go_frame_has_depth(walk->site->go) &&
           walk->chain_bp == registers[REGISTER_SP] - 2 * WORD_BYTES;
}

static bool leave_go_frame(Walk *walk) {
    GoFrame frame = walk->site->go;

    if ((go_frame_is_linked(frame, &walk->machine) || is_calling_duff(walk)) && reached_chain(walk))
        return false;
    return go_frame_leave(frame, walk->interrupted, &walk->machine);
}

static bool leave_frame(Walk *walk) {
    Sites *sites = &walk->unwinder->sites;
    const Site *site = walk->site;
    Machine *machine = &walk->machine;

    if (go_frame_has_depth(site->go))
        return leave_go_frame(walk);
    if (!site->rule && walk->interrupted && guess_leave_frameless(sites, site, machine))
        return true;
    if (!site->rule && !walk->interrupted && !site->function.symbol->image &&
        is_python_trampoline(walk) && guess_leave_python_trampoline(machine))
        return true;
    if (!site->rule || keeps_frame_pointer(site)) {
        if (reached_chain(walk))
            return false;
        if (!machine_knows(machine, REGISTER_BP) &&
            (!named_site(walk, 0) || !guess_frame_pointer(sites, site, machine)))
            return false;
    }
    if (!site->rule && walk->interrupted)
        guess_borrowed_frame_pointer(sites, site, machine);
    return site->rule ? machine_leave_by_rule(machine, site->rule)
                      : machine_leave_by_frame_pointer(machine);
}

static bool is_generated(const Walk *walk) {
    uint64_t ip = walk->machine.registers[REGISTER_IP];

    return ip >= walk->generated.start && ip < walk->generated.end;
}

static bool leave_generated_frame(Walk *walk) {
    FrameAnchor anchor = TAKE(walk->generated.anchor, (FrameAnchor){0});

    if (anchor.bp && !machine_knows(&walk->machine, REGISTER_BP))
        machine_set(&walk->machine, REGISTER_BP, anchor.bp);
    return walk->generated.leave(walk->generated.context, &walk->machine, walk->interrupted);
}

/* Goes on from the anchor, past the native frames that could not be left. */
static bool skip_to_anchor(Walk *walk) {
    FrameAnchor anchor = walk->generated.anchor;

    if (!anchor.ip || anchor.sp < walk->stack->frames.items[0].sp ||
        ARRAY_PUSH(&walk->stack->frames, (BacktraceFrame){.symbol = walk->unwinder->skipped}) < 0)
        return false;

    walk->interrupted = false;
    walk->machine.known = 0;
    machine_set(&walk->machine, REGISTER_IP, anchor.ip);
    machine_set(&walk->machine, REGISTER_SP, anchor.sp);
    return is_generated(walk);
}

/* Returns 1 if the kernel's chain takes up where the copy of the stack leaves off. */
static int walk_stack_copy(Walk *walk) {
    const uint64_t *registers = walk->machine.registers;

    for (;;) {
        if (add_frame(walk, registers[REGISTER_IP], registers[REGISTER_SP]) < 0)
            return -ENOMEM;

        walk->stack->complete = is_outermost(walk);
        if (walk->stack->complete || walk->stack->frames.count >= UNWIND_MAX_FRAMES)
            return 0;
        if (!(is_generated(walk) ? leave_generated_frame(walk) : leave_frame(walk))) {
            if (skip_to_anchor(walk))
                continue;
            return reached_chain(walk);
        }

        walk->interrupted =
            walk->site->rule ? walk->site->rule->signal : walk->site->go.kind == GO_FRAME_INJECTED;
        if (!sites_is_code(&walk->unwinder->sites, registers[REGISTER_IP] - !walk->interrupted))
            return 0;
    }
}

/* In Go, only stubs such as 1.19's systemstack() call without a frame, so just one is hidden. */
static int add_hidden_callers(Walk *walk, uint64_t next_ip) {
    uint64_t address =
        walk->site->go.kind != GO_FRAME_NONE
            ? guess_hidden_caller(&walk->unwinder->sites, &walk->site->function, next_ip)
            : 0;

    if (address)
        return add_frame(walk, address + 1, 0);
    return ARRAY_PUSH(&walk->stack->frames, (BacktraceFrame){.symbol = walk->unwinder->skipped});
}

/*
 * A function without a frame pointer hides its caller from the chain, and maybe further ones. The
 * saved frame pointers in the stack's copy give the stack pointers, by which stacks are joined.
 */
static int walk_chain(Walk *walk) {
    bool at_limit = walk->chain.left >= (PERF_MAX_STACK_DEPTH - 1) * WORD_BYTES;
    uint64_t bp = walk->chain_bp;

    if (is_calling_duff(walk)) {
        cursor_skip(&walk->chain, WORD_BYTES);
        bp = 0;
    }

    walk->interrupted = false;
    while (walk->chain.left >= WORD_BYTES && walk->site->go.kind != GO_FRAME_OUTERMOST) {
        uint64_t ip = cursor_u64(&walk->chain);

        if (!sites_is_code(&walk->unwinder->sites, ip - 1))
            return 0;
        if (!keeps_frame_pointer(walk->site) && add_hidden_callers(walk, ip) < 0)
            return -ENOMEM;
        if (add_frame(walk, ip, bp ? bp + 2 * WORD_BYTES : 0) < 0)
            return -ENOMEM;
        if (!machine_read(&walk->machine, bp, &bp))
            bp = 0;
    }
    walk->stack->complete = walk->site->go.kind == GO_FRAME_OUTERMOST ||
                            (!walk->site->rule && !go_frame_has_depth(walk->site->go) && !at_limit);
    return 0;
}

/* 1 for a frame like those in which libc starts a thread: no frame pointer, and no return. */
static int is_starter(Sites *sites, const BacktraceFrame *frame) {
    if (frame->symbol->kind == SYMBOL_STATE)
        return 0;

    const Site *site = sites_get(sites, frame->address);
    if (!site)
        return -ENOMEM;
    if (!site->rule || keeps_frame_pointer(site))
        return 0;
    return site->rule->outermost ? 1 : sites_never_returns(sites, frame->address);
}

/*
 * Chains of frame pointers end a little short of the outermost frame, in the function that called
 * main() or the thread's routine. That is as good as complete. Stacks that got further by other
 * means are cut back to it, or the timeline would have two roots by turns.
 */
static int end_at_starter(Sites *sites, Backtrace *stack) {
    for (size_t count = stack->frames.count; count > 1; count--) {
        int r = is_starter(sites, &stack->frames.items[count - 1]);
        if (r <= 0)
            return r;

        stack->frames.count = count;
        stack->complete = true;
    }
    return 0;
}

int unwind(Unwinder *unwinder, const Sample *sample, Backtrace *stack) {
    Walk walk = {
        .unwinder = unwinder,
        .stack = stack,
        .machine = sample->machine,
        .interrupted = true,
        /* Generated code need not keep frame pointers. */
        .chain = cursor_over(sample->generated.end ? (Bytes){0} : sample->callchain),
        .chain_bp = sample->machine.registers[REGISTER_BP],
        .generated = sample->generated,
    };

    unwinder->sites.time_ns = sample->time_ns;
    stack->frames.count = 0;
    stack->complete = false;
    if (!machine_knows(&walk.machine, REGISTER_IP))
        return 0;

    int r = walk_stack_copy(&walk);
    if (r > 0)
        r = walk_chain(&walk);
    return r >= 0 && unwinder->by_callchain ? end_at_starter(&unwinder->sites, stack) : r;
}

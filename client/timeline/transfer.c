#include "client/timeline/stack-edit.h"

/* With more guessed frames than this, they are probably a few frames pushed repeatedly. */
enum { MAX_GUESSED_FRAMES = 16, GUESS_WINDOW = 1024 };

void mark_guess(StackBuilder *builder, const FlowEvent *event) {
    const Stack *stack = &builder->stack;
    size_t guesses = 0, outermost = 0;

    top(builder)->guessed = true;
    for (size_t depth = stack->count; depth-- > 0 && stack->count - depth < GUESS_WINDOW;)
        if (stack->items[depth].guessed) {
            guesses++;
            outermost = depth;
        }
    if (guesses <= MAX_GUESSED_FRAMES)
        return;

    unwind(builder, event, SEEN_INFERRED, outermost + 1);
    if (top(builder)->symbol != event->symbol)
        push(builder, event, SEEN_INFERRED, 0);
}

/* Ends the frames that a jump or a return leaves behind. A jump shows in the last of them. */
static void leave_frames(StackBuilder *builder, const FlowEvent *event, size_t keep) {
    if (event->kind == FLOW_RETURN)
        pop(builder, event, SEEN_CALL);
    unwind(builder, event, SEEN_INFERRED, keep + (event->kind == FLOW_JUMP));
    unwind(builder, event, SEEN_LANDING, keep);
}

static void land_in_open_frame(StackBuilder *builder, const FlowEvent *event,
                               const Landing *landing) {
    leave_frames(builder, event, landing->keep);
    if (landing->clue == CLUE_FUNCTION && landing->confirmed == 0)
        mark_guess(builder, event);
}

/*
 * Parks the stack, and goes on with the landing's, or with a new one. Each turn is a stretch, so
 * that outer frames that come to light belong to this stack alone.
 */
static void switch_stacks(StackBuilder *builder, const FlowEvent *event, const Landing *landing) {
    Frame frames[CONTEXT_FRAMES];
    size_t count = landing->stack ? landing->keep : 0;
    size_t outer = count == 0 || landing->deeper ? count : count - 1;

    if (count > 0) {
        memcpy(frames, landing->stack->items, count * sizeof(Frame));
        contexts_remove(&builder->contexts, landing->stack);
    }
    if (contexts_park(&builder->contexts, &builder->stack) < 0)
        builder->out->result = error_oom(builder->out->error);
    if (event->kind == FLOW_RETURN)
        pop(builder, event, SEEN_CALL);
    close_all(builder, event);

    stretch_begin(builder->out, event->time_ns);
    for (size_t depth = 0; depth < outer; depth++) {
        uint64_t address = depth + 1 < count ? frames[depth + 1].address : 0;

        push(builder,
             &(FlowEvent){event->time_ns, .address = address, .symbol = frames[depth].symbol},
             SEEN_INFERRED, 0);
    }
    push(builder, event, event->kind == FLOW_JUMP ? SEEN_LANDING : SEEN_INFERRED, 0);
    memcpy(builder->stack.items, frames, count * sizeof(Frame));
    top(builder)->symbol = event->symbol;
}

/* The thread has left this stack for one that no open call leads to. */
static void switch_elsewhere(StackBuilder *builder, const LandingSearch *search) {
    Landing landing = {0};

    if (branch_of(&builder->branches, search->event)->target != TARGET_ENTRY)
        landing = landing_beyond_contexts(&search->outlook, &builder->contexts);
    switch_stacks(builder, search->event, &landing);
}

/* In a stripped libc, the code that does the jump has no name, but its caller has. */
static Role running_role(const StackBuilder *builder) {
    const Frame *frame = top(builder);

    if (frame->symbol->kind == SYMBOL_UNNAMED && builder->stack.count > 1)
        frame--;
    return role_of(frame->symbol);
}

LandingSearch search_stack(StackBuilder *builder, const FlowEvent *event, Role role) {
    bool entry = branch_of(&builder->branches, event)->target == TARGET_ENTRY;
    LandingSearch search = {
        .event = event,
        .weakest = role == ROLE_SWITCH || entry ? CLUE_RETURN_ADDRESS : CLUE_FUNCTION,
        .call_sites = event->kind == FLOW_JUMP && role != ROLE_UNWINDER,
    };

    outlook_init(&search.outlook, &builder->branches, event);
    landing_search_stack(&search, &builder->stack);
    return search;
}

/* Goes to the frame that fits best, on this stack or a parked one. False if none does. */
static bool land(StackBuilder *builder, LandingSearch *search, Role role) {
    const Landing *best = &search->best;
    Landing own = *best;

    if (role == ROLE_NONE || role == ROLE_SWITCH)
        landing_search_contexts(search, &builder->contexts);

    if (best->stack && best->stack != &builder->stack && !best->contradicted)
        switch_stacks(builder, search->event, best);
    else if (own.stack && !(own.contradicted && role == ROLE_SWITCH))
        land_in_open_frame(builder, search->event, &own);
    else
        return false;
    return true;
}

/* Whether the code that was landed in goes on to return just as the innermost frame would. */
static bool stays_in_frame(const StackBuilder *builder, const LandingSearch *search) {
    return search->outlook.count > 0 &&
           search->outlook.returns[0]->address == top(builder)->address;
}

/* A retpoline calls a label of its own, and overwrites the return address with its target. */
static bool is_retpoline(StackBuilder *builder, const FlowEvent *event) {
    const Frame *frame = top(builder);

    return builder->stack.count > 1 && frame[-1].symbol == frame->symbol &&
           branch_of(&builder->branches, event)->target == TARGET_ENTRY &&
           role_of(frame->symbol) == ROLE_NONE;
}

static void search_for_return(StackBuilder *builder, const FlowEvent *event) {
    Role role = role_of(top(builder)->symbol);
    LandingSearch search = search_stack(builder, event, role);

    if (land(builder, &search, role))
        return;

    /* The caller was never seen, or a trampoline stands in for it, as a uretprobe's does. */
    if (role != ROLE_SWITCH && (top(builder)->address == 0 || event[1].kind == FLOW_UNSEEN ||
                                stays_in_frame(builder, &search)))
        take_over(builder, event, SEEN_CALL, SEEN_INFERRED);
    else
        switch_elsewhere(builder, &search);
}

/* A call that a signal handler injected, as Go does to preempt, returns without a sigreturn. */
static void leave_handler(StackBuilder *builder, const FlowEvent *event) {
    Frame *frame = top(builder);

    if (same_function(frame[-1].symbol, event->symbol)) {
        pop(builder, event, SEEN_CALL);
        return;
    }
    take_over(builder, event, SEEN_CALL, SEEN_INFERRED);
    frame->kind = FRAME_RESTORER;
}

void on_stray_return(StackBuilder *builder, const FlowEvent *event) {
    Frame *frame = top(builder);

    if (builder->stack.count == 1 && role_of(frame->symbol) != ROLE_SWITCH) {
        pop(builder, event, SEEN_CALL);
        land_in_outer_frame(builder, event);
    } else if (frame->kind == FRAME_HANDLER && builder->stack.count > 1) {
        leave_handler(builder, event);
    } else if (is_retpoline(builder, event)) {
        pop(builder, event, SEEN_CALL);
        take_over(builder, event, SEEN_JUMP, SEEN_JUMP);
    } else {
        search_for_return(builder, event);
    }
}

/* Whether the jump goes between the parts of a function whose cold part has no name. */
static bool joins_parts(const StackBuilder *builder, const LandingSearch *search) {
    const Frame *frame = top(builder);
    const Landing *best = &search->best;

    return frame->origin == origin_of(search->event->symbol) ||
           (best->stack && best->stack->items[best->keep - 1].origin == origin_of(frame->symbol)) ||
           (best->clue != CLUE_RETURN_ADDRESS && stays_in_frame(builder, search));
}

static void on_far_jump(StackBuilder *builder, const FlowEvent *event) {
    Role role = running_role(builder);
    LandingSearch search = search_stack(builder, event, role);
    bool within_frame = role == ROLE_NONE && joins_parts(builder, &search);

    if (!within_frame && land(builder, &search, role))
        return;

    if (role == ROLE_NONE) {
        take_over(builder, event, SEEN_JUMP, SEEN_LANDING);
    } else if (role == ROLE_SWITCH) {
        switch_elsewhere(builder, &search);
    } else {
        unwind(builder, event, SEEN_INFERRED, 0);
        land_in_outer_frame(builder, event);
    }
}

void on_stray_jump(StackBuilder *builder, const FlowEvent *event) {
    if (same_function(top(builder)->symbol, event->symbol))
        return;

    if (branch_of(&builder->branches, event)->jump == JUMP_PART)
        take_over(builder, event, SEEN_JUMP, SEEN_LANDING);
    else
        on_far_jump(builder, event);
}

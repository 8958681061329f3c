#include "client/timeline/landing.h"

enum {
    SEARCH_FRAMES = 4096, /* Bounds the cost of each search on a deep stack. */
    SWITCH_FRAMES = 12,   /* How far below its top a parked stack can be resumed. */
};

/* Whether the calls and returns after this event still nest with those before it. */
static bool keeps_order(Branches *branches, const FlowEvent *event) {
    switch (event->kind) {
    case FLOW_JUMP:
        return branch_of(branches, event)->jump != JUMP_FAR;
    case FLOW_RESUME:
        return event[-1].kind == FLOW_LEAVE && event[-1].from == event->address;
    case FLOW_LEAVE:
    case FLOW_RUN:
        return true;
    default:
        return false;
    }
}

void outlook_init(Outlook *outlook, Branches *branches, const FlowEvent *event) {
    uint64_t calls[LOOKAHEAD_EVENTS];
    size_t depth = 0;

    outlook->count = 0;
    for (size_t i = 1; i <= LOOKAHEAD_EVENTS && outlook->count < OUTLOOK_RETURNS; i++) {
        const FlowEvent *next = &event[i];

        if (next->kind == FLOW_CALL)
            calls[depth++] = next->from;
        else if (next->kind == FLOW_RETURN && depth == 0)
            outlook->returns[outlook->count++] = next;
        else if (next->kind == FLOW_RETURN ? calls[--depth] != next->address
                                           : !keeps_order(branches, next))
            break;
    }
}

static Landing assess(const Outlook *outlook, const Stack *stack, size_t keep, Clue clue) {
    Landing landing = {stack, keep, .clue = clue};

    for (; landing.confirmed < MIN(outlook->count, keep); landing.confirmed++) {
        const Frame *frame = &stack->items[keep - 1 - landing.confirmed];

        if (frame->address != outlook->returns[landing.confirmed]->address) {
            landing.contradicted = frame->address != 0 && frame->kind == FRAME_CALLED;
            break;
        }
    }
    return landing;
}

static bool is_better(const Landing *a, const Landing *b) {
    if (!b->stack)
        return true;
    if (a->contradicted != b->contradicted)
        return b->contradicted;
    return a->clue != b->clue ? a->clue > b->clue : a->confirmed > b->confirmed;
}

static void consider(LandingSearch *search, const Stack *stack, size_t keep, Clue clue) {
    Landing landing = assess(&search->outlook, stack, keep, clue);

    if (is_better(&landing, &search->best))
        search->best = landing;
}

static Clue clue_for(const LandingSearch *search, const Stack *stack, size_t keep) {
    const Frame *frame = &stack->items[keep - 1];
    const FlowEvent *event = search->event;

    if (frame[1].address == event->address)
        return CLUE_RETURN_ADDRESS;
    if (search->weakest == CLUE_RETURN_ADDRESS || !same_function(frame->symbol, event->symbol))
        return CLUE_NONE;
    if (search->call_sites && (frame->call_sites & call_site_bit(event->address)))
        return CLUE_CALL_SITE;
    return CLUE_FUNCTION;
}

static bool is_settled(const LandingSearch *search) {
    return search->best.clue == CLUE_RETURN_ADDRESS &&
           search->best.confirmed == search->outlook.count;
}

static size_t lowest_of(const Stack *stack, size_t frames) {
    return stack->count > frames ? stack->count - frames : 1;
}

void landing_search_stack(LandingSearch *search, const Stack *stack) {
    size_t lowest = lowest_of(stack, SEARCH_FRAMES);

    for (size_t keep = stack->count - 1; keep >= lowest && !is_settled(search); keep--) {
        Clue clue = clue_for(search, stack, keep);

        if (clue >= search->weakest)
            consider(search, stack, keep, clue);
    }
}

void landing_search_contexts(LandingSearch *search, const Contexts *contexts) {
    for (size_t i = contexts->count; i-- > 0 && !is_settled(search);) {
        const Stack *stack = &contexts->items[i];

        for (size_t keep = stack->count - 1; keep >= lowest_of(stack, SWITCH_FRAMES); keep--)
            if (stack->items[keep].address == search->event->address)
                consider(search, stack, keep, CLUE_RETURN_ADDRESS);
    }
}

Landing landing_beyond_contexts(const Outlook *outlook, const Contexts *contexts) {
    Landing best = {0};

    for (Outlook rest = *outlook; rest.count > 0 && !best.stack; rest.count--) {
        for (size_t i = contexts->count; i-- > 0;) {
            const Stack *stack = &contexts->items[i];
            Landing landing = assess(&rest, stack, stack->count, CLUE_RETURN_ADDRESS);

            landing.deeper = rest.count < outlook->count;
            if (landing.confirmed > 0 && !landing.contradicted && is_better(&landing, &best))
                best = landing;
        }
        for (size_t i = 1; i < rest.count; i++)
            rest.returns[i - 1] = rest.returns[i];
    }
    return best;
}

size_t landing_by_outlook(const Outlook *outlook, const Stack *stack) {
    for (size_t i = 0; i < outlook->count; i++)
        for (size_t keep = stack->count; keep >= lowest_of(stack, SEARCH_FRAMES); keep--)
            if (stack->items[keep - 1].symbol == outlook->returns[i]->symbol)
                return keep;
    return 0;
}

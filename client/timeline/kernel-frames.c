/*
 * The kernel's frames, in a trace that includes its code. It plays more tricks with its stacks than
 * any program, but whatever it has left open ends when it goes back to user code. So no guess about
 * its frames touches those of the program.
 */
#include "client/timeline/stack-edit.h"
#include "common/text.h"

static size_t count_user_frames(const Stack *stack) {
    size_t count = stack->count;

    for (; count > 0; count--) {
        const char *image = stack->items[count - 1].symbol->image;

        if (!image || !streq(image, KERNEL_IMAGE))
            break;
    }
    return count;
}

static void leave_frames(StackBuilder *builder, const FlowEvent *event, size_t keep) {
    if (event->kind == FLOW_RETURN && builder->stack.count > keep)
        pop(builder, event, SEEN_CALL);
    unwind(builder, event, SEEN_INFERRED, keep);
}

/* From here on, it is as if the kernel had not been traced. */
static void return_to_user(StackBuilder *builder, const FlowEvent *event, size_t user_frames) {
    uint64_t expected = builder->stack.items[user_frames].address;

    leave_frames(builder, event, user_frames);
    if (user_frames == 0) {
        land_in_outer_frame(builder, event);
        builder->lost = false;
        return;
    }
    builder->absence = (FlowEvent){event->time_ns, .from = expected, .kind = FLOW_LEAVE};
    builder->lost = expected == 0;
    on_resume(builder, event);
}

/* How many frames remain if one of the kernel's fits the landing, or else 0. */
static size_t find_frame(const Stack *stack, const FlowEvent *event, size_t user_frames) {
    size_t innermost = stack->count - (event->kind == FLOW_RETURN);

    for (size_t keep = stack->count - 1; keep > user_frames; keep--)
        if (stack->items[keep].address == event->address)
            return keep;
    for (size_t keep = innermost; keep > user_frames; keep--)
        if (same_function(stack->items[keep - 1].symbol, event->symbol))
            return keep;
    return 0;
}

static void stay_in_kernel(StackBuilder *builder, const FlowEvent *event, size_t user_frames) {
    const Frame *frame = top(builder);
    size_t keep = find_frame(&builder->stack, event, user_frames);

    if (event->kind == FLOW_JUMP) {
        if (!same_function(frame->symbol, event->symbol))
            take_over(builder, event, SEEN_JUMP, SEEN_LANDING);
    } else if (event->kind == FLOW_RESUME) {
        if (keep > 0)
            unwind(builder, event, SEEN_INFERRED, keep);
        else
            take_over(builder, event, SEEN_INFERRED, SEEN_INFERRED);
    } else if (builder->stack.count == 1) {
        pop(builder, event, SEEN_CALL);
        land_in_outer_frame(builder, event);
    } else if (frame[-1].symbol == frame->symbol &&
               branch_of(&builder->branches, event)->target == TARGET_ENTRY) { /* A retpoline. */
        pop(builder, event, SEEN_CALL);
        take_over(builder, event, SEEN_JUMP, SEEN_JUMP);
    } else if (keep > 0) {
        leave_frames(builder, event, keep);
    } else {
        take_over(builder, event, SEEN_CALL, SEEN_INFERRED);
    }
}

bool on_kernel_transfer(StackBuilder *builder, const FlowEvent *event) {
    size_t user_frames = count_user_frames(&builder->stack);
    bool from_kernel = user_frames < builder->stack.count;
    bool to_kernel = address_is_kernel(event->address);

    if (from_kernel && to_kernel)
        stay_in_kernel(builder, event, user_frames);
    else if (from_kernel)
        return_to_user(builder, event, user_frames);
    else if (to_kernel && user_frames > 0)
        push(builder, event, SEEN_INFERRED, 0); /* The way in was lost. */
    else
        return false;
    return true;
}

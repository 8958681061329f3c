#include "common/symbols/go-frame.h"

#include "common/text.h"

static GoFrameKind kind_of(const GoFunction *function) {
    static const struct {
        const char *name;
        GoFrameKind kind;
    } special[] = {
        {"runtime.asyncPreempt", GO_FRAME_INJECTED},
        {"runtime.sigpanic", GO_FRAME_INJECTED},
        /* These lead to the scheduler. Their goroutine may run on another thread by now. */
        {"runtime.mcall", GO_FRAME_OUTERMOST},
        {"runtime.morestack", GO_FRAME_OUTERMOST},
        /* Go's own tracebacks end here, but the code that the signal stopped lies beyond. */
        {"runtime.sigtramp", GO_FRAME_NONE},
    };

    for (size_t i = 0; i < ELEMENTSOF(special); i++)
        if (streq(function->name, special[i].name))
            return special[i].kind;
    if (function->outermost)
        return GO_FRAME_OUTERMOST;
    return function->switches_stack ? GO_FRAME_SWITCHING : GO_FRAME_PLAIN;
}

GoFrame go_frame_at(const GoTable *table, uint64_t address) {
    GoFunction function;
    int32_t depth =
        go_table_find(table, address, &function) ? go_table_depth(table, &function, address) : -1;

    return depth < 0 ? (GoFrame){0} : (GoFrame){kind_of(&function), (uint32_t)depth};
}

bool go_frame_is_linked(GoFrame frame, const Machine *machine) {
    return frame.depth > 0 && machine_knows(machine, REGISTER_BP) &&
           machine->registers[REGISTER_BP] ==
               machine->registers[REGISTER_SP] + frame.depth - WORD_BYTES;
}

bool go_frame_leave(GoFrame frame, bool interrupted, Machine *machine) {
    uint64_t slot = machine->registers[REGISTER_SP] + frame.depth, saved_bp;

    /* In a prologue or an epilogue, rbp itself is the caller's, and its slot may be stale. */
    bool is_saved = interrupted ? go_frame_is_linked(frame, machine) : frame.depth > 0;
    if (!machine_leave_by_slot(machine, slot))
        return false;

    /* A call in Go preserves no other register. */
    machine->known &=
        REGISTER_BIT(REGISTER_IP) | REGISTER_BIT(REGISTER_SP) | REGISTER_BIT(REGISTER_BP);
    if (is_saved && machine_read(machine, slot - WORD_BYTES, &saved_bp))
        machine_set(machine, REGISTER_BP, saved_bp);
    return true;
}

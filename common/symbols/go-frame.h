/* How to find the caller of an instruction in Go, which has no CFI that survives stripping. */
#pragma once

#include "common/symbols/go-table.h"
#include "common/symbols/machine.h"

typedef enum GoFrameKind {
    GO_FRAME_NONE, /* Not Go, or its table does not say. */
    GO_FRAME_PLAIN,
    GO_FRAME_INJECTED,  /* A signal handler made up the call: the caller was stopped anywhere. */
    GO_FRAME_SWITCHING, /* It may be on another stack than its caller, so only rbp leads there. */
    GO_FRAME_OUTERMOST,
} GoFrameKind;

typedef struct GoFrame {
    GoFrameKind kind;
    uint32_t depth; /* How far above the stack pointer the return address lies. */
} GoFrame;

GoFrame go_frame_at(const GoTable *table, uint64_t address);

static inline bool go_frame_has_depth(GoFrame frame) {
    return frame.kind == GO_FRAME_PLAIN || frame.kind == GO_FRAME_INJECTED;
}

/* For a frame that has a depth: whether rbp points to it, as it does after the prologue. */
bool go_frame_is_linked(GoFrame frame, const Machine *machine);

/* Likewise: goes to the caller, or returns false and stays. */
bool go_frame_leave(GoFrame frame, bool interrupted, Machine *machine);

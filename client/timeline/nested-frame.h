/* A frame as nesting.h keeps it. */
#pragma once

#include "common/array.h"
#include "common/symbols/symbol.h"

typedef enum NestedKind {
    NESTED_CALL,
    NESTED_ENTRY,
    NESTED_SPAN,
    NESTED_ENDED_SPAN,
    NESTED_SWITCHED_OFF,
} NestedKind;

typedef struct NestedFrame {
    const Symbol *symbol;
    uint64_t sp;    /* A span has that of the frame around it. */
    uint64_t floor; /* On a handler's own stack, the highest of the interrupted frames below it. */
    uint32_t site;
    uint8_t kind; /* NestedKind */
    bool inlined;
} NestedFrame;

typedef ARRAY(NestedFrame) NestedFrames; /* Outermost first. */

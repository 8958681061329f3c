/* The frames of a stack, as far as branches reveal them. */
#pragma once

#include "common/array.h"
#include "common/symbols/symbol.h"

typedef enum FrameKind {
    FRAME_CALLED,
    FRAME_HANDLER,  /* The kernel entered it, and its address is where the thread was stopped. */
    FRAME_RESTORER, /* What a handler returned to, which asks the kernel to go back there. */
} FrameKind;

typedef struct Frame {
    const Symbol *symbol;
    uint64_t address;    /* Where the code outside it goes on when it is over; 0 if unknown. */
    uint64_t call_sites; /* A call_site_bit() for each call that it has made. */
    uint32_t origin;     /* The origin_of() the function that jumped to this one, or 0. */
    uint8_t kind;        /* FrameKind */
    bool guessed;        /* Execution was taken to land in it, for want of proof. */
} Frame;

typedef ARRAY(Frame) Stack; /* Outermost first. */

static inline uint64_t call_site_bit(uint64_t return_address) {
    return UINT64_C(1) << return_address % 64;
}

static inline uint32_t origin_of(const Symbol *symbol) {
    return symbol->id + 1;
}

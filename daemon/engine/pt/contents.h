/* What a PT ring holds, as far as that can be told without decoding it. */
#pragma once

#include "common/array.h"

/* Each says more than those before it. */
typedef enum PtContents {
    PT_HOLDS_NOTHING,
    PT_HOLDS_TIMING, /* From its first PSB on, only packets that flow outside a filter too. */
    PT_HOLDS_MORE,   /* Branches, or bytes that cannot be read. */
} PtContents;

/* The first packet at which decoding could start, or NULL. */
const uint8_t *pt_first_psb(Bytes ring);

PtContents pt_contents(Bytes ring);

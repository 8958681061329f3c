/* Writes made-up packets, which let a decoder start where the CPU wrote no PSB. */
#pragma once

#include <intel-pt.h>

#include "common/macro.h"

typedef struct OptionalPacket {
    bool wanted;
    struct pt_packet packet;
} OptionalPacket;

/* Returns the size of those that are wanted and fit, or 0 if memory ran out. */
size_t pt_encode(const OptionalPacket *packets, size_t count, uint8_t *buffer, size_t capacity);

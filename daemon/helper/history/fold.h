/*
 * Folding replaces the short events of a period by totals, one for each state and stack, laid end
 * to end over the same time. Long waits, losses and long runs stay as they are. A run is work that
 * no blocked wait interrupts.
 */
#pragma once

#include "daemon/helper/history/log.h"

typedef struct Folding {
    unsigned level;     /* Blocks of this level go to the next, */
    uint64_t before_ns; /* if they begin before this time. */
    uint64_t sample_reach_ns;

    /* When code was replaced, in order. A total is named by its time, so no period spans one. */
    const uint64_t *changes_ns;
    size_t change_count;

    uint64_t folded_to_ns; /* Raised to the end of each total that is made. */
} Folding;

int log_fold(Log *log, Folding *folding);

/* What is kept of a group's processes that have no session: their totals, by name. */
#pragma once

#include "daemon/access/target.h"
#include "proto/manifest.h"

/* The last stands for all other names. */
enum { FOLDED_NAMES = 16 };

typedef struct FoldedPeriod {
    uint64_t from_ns; /* On CLOCK_REALTIME. 0 if it is empty. */
    struct {
        TaskName name;
        ManifestFolded totals; /* Without its name. */
    } names[FOLDED_NAMES];
    uint64_t dropped; /* Sessions of processes that had exited, which made room for later ones. */
    uint64_t missed;  /* Processes for which the hooks or the limits had no room. */
} FoldedPeriod;

/* Each period is as long as the group's history, so the two cover that. */
typedef struct Folded {
    uint64_t period_ns;
    FoldedPeriod current, previous;
} Folded;

FoldedPeriod *folded_now(Folded *folded);

void folded_add(Folded *folded, const TaskName *name, const ManifestFolded *process);

/* Gives the manifest its `folded`, and notes that tell what is lost. */
int folded_describe(Folded *folded, Manifest *manifest);

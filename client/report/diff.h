/* Which functions gained or lost time and calls, from one profile to another. They go by name. */
#pragma once

#include "client/report/profile.h"
#include "client/report/screen.h"

typedef struct DiffSide {
    uint64_t self_ns;
    uint64_t waited_ns;
    uint64_t total_ns;
    uint64_t calls;
    uint64_t samples;
} DiffSide;

typedef struct DiffRow {
    char *name; /* Borrowed. */
    DiffSide before, after;
} DiffRow;

typedef struct DiffSummary {
    char *engine; /* Borrowed. */
    uint64_t covered_ns;
    uint64_t cpu_ns;
} DiffSummary;

typedef struct Diff {
    DiffSummary before, after;
    bool per_second; /* Each side's figures are divided by the seconds that it covers. */
    bool has_calls;
    TimeQuality time_quality;
    ARRAY(DiffRow) rows; /* The greatest change first. */
} Diff;

extern const Schema diff_schema;

/* Compares the most detailed engine that both have, or else the most detailed of each. */
int diff_make(const Profile *before, const Profile *after, bool per_second, Diff *ret,
              Error *error);

static inline void diff_clear(Diff *diff) {
    array_clear(&diff->rows);
}

void diff_print(const Diff *diff, size_t top, Screen *screen);

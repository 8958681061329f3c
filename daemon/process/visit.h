/* One job's look at a process, through a worker with the owner's rights. All of this blocks. */
#pragma once

#include "daemon/process/code-map.h"
#include "daemon/process/perf-map.h"
#include "daemon/process/tracee.h"

/* The process's code, and the places where its files are found. One lane of jobs owns it. */
typedef struct Code {
    ImageTable *images;
    CodeMap map;
    PerfMapHome perf_map_home;
    int root_fd;
} Code;

void code_clear(Code *code);

/* What the sideband has told since the code map was last brought up to date. */
typedef struct CodeNews {
    Mappings mappings;
    uint64_t bytes;
    Charge memory;
    uint64_t unseen_from_ns; /* Since when mappings may have gone unreported, or 0. */
    uint64_t taken_ns;       /* All that was mapped by this time is in it, or unseen. */
} CodeNews;

typedef struct Visit {
    Tracee *tracee;
    Code *code;
    Worker *worker;
    Worker *parser;
    bool alive;
    Mappings mapped; /* What visit_update_code() found in /proc, if the process lives. */
} Visit;

void visit_clear(Visit *visit);

/*
 * Turns a worker to the process, and may be repeated. -EACCES means that the owner has no right to
 * it. Once it has exited there is nobody to ask, and the last answer stands.
 */
int visit_authorise(Visit *visit, Error *error);

/* Starts `parser`, unless that is done. It finds debug files below the process's root. */
int visit_start_parser(Visit *visit, Error *error);

/* Brings the code map up to date, and empties `news`. It authorises first. */
int visit_update_code(Visit *visit, CodeNews *news, Error *error);

/* Lets go of code that was unloaded before the oldest history, or that takes too much room. */
void visit_release_code(const Visit *visit, uint64_t kept_from_ns);

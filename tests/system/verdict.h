/* What the tests of stalls and crashes share. They drive tests/programs/outage.c and crashes.c. */
#pragma once

#include "tests/system/waiting.h"

typedef struct Outage {
    Child *target;
    const char *session;
} Outage;

/* Starts the command with a directory for its files, attaches with these options, and warms up. */
Outage outage_start(const char *path, const char *const *options);

void outage_play(Outage outage, const char *incident);

/* Takes a snapshot and ends the program, whose bystander would go on taking a CPU. */
const char *outage_finish(Outage outage);

/* The report's first 24 lines. Asserts that they fit in 100 columns, and name no bystander. */
const char *first_screen(const char *recording);

/* The same for these operands and options, but it may name any process. */
const char *incident_screen(const char *const *arguments);

/* The longest stall of this process with the function in its stack. */
json_object *stall_in(json_object *report, const char *pid, const char *function);

/* The longest stall of a thread with this name. */
json_object *stall_of(const char *recording, const char *thread);

/* The longest of those whose JSON has this word. A busy machine adds stalls of its own. */
json_object *stall_with(const char *recording, const char *thread, const char *word);

/* The last in its chain of causes. */
json_object *root_cause(json_object *stall);

void assert_in_stack(json_object *holder, const char *function);
const char *thread_name(const char *recording, int64_t tid);

/* Waits until the daemon has so many recordings, and returns the latest. */
const char *await_recording(size_t count);

/* Has the target end as the line says, and returns the recording that is asked for afterwards. */
const char *record_ending(const char *path, const char *engine, const char *ending);

/* The three servers waited for the ledger, while the keeper compacted it. */
void assert_mutex_explained(const char *recording);

/* The thread "victim" stored to address 0x10. */
void assert_segv_explained(const char *recording);

/* What the tests of triggers share. */
#pragma once

#include "common/clock.h"
#include "tests/support/puppet.h"

/* A daemon, a watcher, and one of tests/programs/incidents.* in the session "it". */
typedef struct Stage {
    Child *daemon;
    Child *watch;
    Child *target;
} Stage;

/* Skips the test without root. The options are for `ptctl attach`; with none, it is not called. */
#define stage_start(name, ...) stage_start_argv(ARGV(program(name)), ARGV(__VA_ARGS__))
Stage stage_start_argv(const char *const *command, const char *const *options);

/* With these lines of configuration, and without a session. */
Stage stage_start_configured(const char *configuration);

#define UNLIMITED "--min-interval=0s"

/* Each waits for the next. */
const char *next_recording(const Stage *stage);
json_object *next_trigger(const Stage *stage);
void await_notice(const Stage *stage, const char *part);

/* Stops the session, and asserts how many recordings it has made. */
void assert_stops_with(size_t recordings);

/* How many bytes of the process's code differ from the files that it has mapped. */
size_t count_probes(const Child *target);

void await_probes(const Stage *stage, size_t count);

/* Of the session's triggers, as `ptctl list --json` shows them. `reason` is any part of it. */
json_object *trigger_state(size_t index);
void await_state(size_t index, const char *state, const char *reason);

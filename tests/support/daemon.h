/* A private pttraced for one test, and the steps that most tests take with it. */
#pragma once

#include "tests/support/support.h"

/*
 * Starts a daemon with these lines of configuration, which may be NULL, waits until it serves, and
 * points $PTTRACE_SOCKET at it. At teardown it must exit cleanly. Skips the test where the kernel
 * gives this user no perf events.
 */
Child *daemon_start(const char *configuration);

/* The same with another build of pttraced. */
Child *daemon_start_from(const char *path, const char *configuration);

/*
 * For a test that maps a flood of code, before it starts its daemon. Every daemon on the host hears
 * of that through the same rings, and could lose its own processes' mappings.
 */
void exclude_other_daemons(void);

/* Starts another like the last, and does not wait for it. */
Child *daemon_launch(void);

/* Starts a command and waits for the line "ready". */
Child *target_start(const char *const *argv);

/* Each returns the one line that ptctl prints: the session's name; the recording's path. */
#define attach(child, ...) ok(ptctl("attach", format("%d", (child)->pid), ##__VA_ARGS__))
#define snapshot(...) ok(ptctl("snapshot", __VA_ARGS__))

json_object *manifest_of(const char *recording);
json_object *report_of(const char *source);
json_object *events_of(const char *source);

/* A function's entry in a report, or NULL. */
json_object *function_in(json_object *report, const char *name);

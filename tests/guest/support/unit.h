/* Services that run tests/programs/prefork.c, and the sessions of their processes. */
#pragma once

#include "tests/guest/support/guest.h"

/* `lines` go in the unit's [Service] section. It is removed when the test ends. */
void define_service(const char *name, const char *lines);

/* Each returns the main pid once that waits for orders. */
pid_t start_service(const char *name, const char *lines);
pid_t restart(const char *name);

/* Has the unit's only process fork, and returns once the worker is recorded. */
pid_t add_worker(pid_t parent);

/* Entries of `ptctl list` and `ptctl recordings`. The last two may be NULL. */
json_object *sessions(void);
json_object *session_of(pid_t pid);
json_object *recording_of(pid_t pid);

/* Sends the process requests until a trigger on handle_request() has made a recording. */
void assert_trigger_fires(pid_t pid);

/* The same for processes that the unit starts later, before and after a restart of the daemon. */
void assert_trigger_lasts(const char *name, pid_t main_pid);

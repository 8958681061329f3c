/* Driving tests/programs/puppet.c, and waiting for the daemon to keep up with it. */
#pragma once

#include "tests/support/daemon.h"

Child *puppet_start(void);

/* Has it do one thing, and waits until that is done. */
void puppet_do(Child *puppet, const char *command);

/* Asserts that it still obeys, and then ends well. */
void puppet_assert_unharmed(Child *puppet);

/* The session's entry in `ptctl list`, or NULL. */
json_object *session_named(const char *name);

/* Returns once the daemon records just so many of the session's threads. */
void await_threads(const char *session, int64_t count);

/* A `ptctl watch --json` that is already listening. */
Child *watch_start(void);

/* Skips ahead to the next event of this kind. */
json_object *watch_await(Child *watch, const char *event);

void assert_sampled(json_object *report, const char *function);

/*
 * Runs the configured command for each recording once its incident has landed, a few at a time, as
 * the session's owner: in a transient unit where there is systemd, and else in a worker. A failure
 * is told to those who watch.
 */
#pragma once

#include "daemon/session/session.h"

typedef struct Run Run;

typedef struct Runner {
    SessionObserver observer;
    Sessions *sessions;
    int stop_fd;
    Run *runs;
} Runner;

int runner_init(Runner *runner, Sessions *sessions);

/* Starts no more commands, and leaves those that systemd runs to it. */
void runner_stop(Runner *runner);

/* Only once its jobs are done. */
void runner_clear(Runner *runner);

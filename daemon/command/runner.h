/* Runs the configured command after each recording, a few at a time. */
#pragma once

#include "daemon/session/session.h"

int runner_new(Sessions *sessions, Runner **ret);

/* Does nothing if the session has no command. A failure is logged, and told to those who watch. */
void runner_submit(Runner *runner, const Session *session, const RecordingInfo *recording);

/* Starts no more commands, and leaves those that systemd runs to it. */
void runner_stop(Runner *runner);

bool runner_is_idle(const Runner *runner);

/* It must be idle. */
void runner_free(Runner *runner);

/* What the tests of Python and of Java share. */
#pragma once

#include "tests/system/verdict.h"

/* Names begin once the daemon has copied the binaries, which a snapshot waits for. */
const char *await_names(const char *session);

/* With the `sample` engine, and waits for names. */
Outage attach_to(Child *target);

/* Returns a snapshot that is taken after the incident. */
const char *record_incident(Outage outage, const char *incident);

/* "FILE:LINE", for the line of this source file that has the comment. */
const char *place_of(const char *source, const char *comment);

/* The stacks with which the thread of this name was sampled on the CPU, each as ";outer;inner". */
const Strings *samples_of(const char *recording, const char *thread);

/* At least 95% of those have `whole` in them, and no unknown frame. */
void assert_samples_whole(const char *recording, const char *thread, const char *whole);

/* No stack has the function, and one note gives the reason. */
void assert_only_native(const char *recording, const char *function, const char *reason);

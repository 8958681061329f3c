/* What the session of a new process can take over from that of a relative. */
#pragma once

#include "daemon/session/session.h"

/*
 * Gives `heir`, which no job has touched yet, the relative's root directory and the code that it
 * had at `forked_ns`, or with 0 no code. Then calls `done`, whether or not that has worked.
 */
void inherit_code(Session *heir, Session *relative, uint64_t forked_ns, void (*done)(void *context),
                  void *context);

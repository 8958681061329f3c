/* Keeps the code map up to date in the background, and the history worker with it. */
#pragma once

#include "daemon/session/session.h"

/* `unseen_from_ns` is 0 unless mappings may have been missed. */
void inspect_soon(Session *session, uint64_t unseen_from_ns);

/* For the `prepare` of a job that will call visit_update_code(). */
CodeNews inspect_take_news(Session *session);

/* Blocks. Gives the history worker the visit's code, and has it look at these threads. */
int inspect_for_history(const Visit *visit, uint64_t known_ns, const Tids *tids, Error *error);

/* Has the history worker look at them. That needs no other worker, and so is cheap. */
void inspect_silent_threads(Session *session, const Tids *tids);

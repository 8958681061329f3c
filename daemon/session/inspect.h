/* Keeps the code map up to date in the background, and has engines look at new threads. */
#pragma once

#include "daemon/session/session.h"

/* `unseen_from_ns` is 0 unless mappings may have been missed. */
void inspect_soon(Session *session, uint64_t unseen_from_ns);

/* For the `prepare` of a job that will call visit_update_code(). */
CodeNews inspect_take_news(Session *session);

/* Blocks. Appends what the engines see of the thread. -EACCES if the owner may not look. */
int inspect_thread(const Visit *visit, pid_t tid, Buffer *look, Error *error);

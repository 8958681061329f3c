/* Turns --filter's ranges, functions and libraries into the addresses that they have now. */
#pragma once

#include "daemon/session/session.h"

bool filter_applies(const Session *session);

/*
 * Blocks, and belongs to the worker lane. -ENOENT if a name is not among `current`, the process's
 * mappings. On any failure, `ret` is the empty filter, which traces everything.
 */
int filter_resolve(Session *session, const Mappings *current, Worker *worker, PtFilter *ret,
                   Error *error);

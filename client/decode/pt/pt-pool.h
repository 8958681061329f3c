/*
 * A pool of threads that decode the pieces of a stream, while the caller joins them in order. Each
 * has a decoder of its own, so they share only a counter, and what they have learnt of the code
 * serves the next stream too.
 */
#pragma once

#include "client/decode/pt/pt-join.h"

typedef struct PtPool PtPool;

/* For the threads of the recording with that manifest. */
int pt_pool_new(Trace *trace, const Manifest *manifest, bool timed, PtPool **ret);
void pt_pool_free(PtPool *pool);

/* For its time scale. */
const PtFlow *pt_pool_flow(const PtPool *pool);

/* Gives `join` all the pieces. Fails without memory, or with the join's failure. */
int pt_pool_decode(PtPool *pool, const TraceThread *thread, Join *join);

/*
 * Threads that decode a stream's pieces ahead of the one who takes them in order. Each has a
 * decoder of its own, so they share only a counter, and what they have learnt of the code serves
 * the next stream too.
 */
#pragma once

#include "client/decode/pt/pt-join.h"

typedef struct Crew Crew;

int crew_new(Trace *trace, bool timed, Crew **ret);
void crew_free(Crew *crew);

/* For its time scale. */
const PtFlow *crew_flow(const Crew *crew);

/* Gives `join` all the pieces. Fails without memory, or with the join's failure. */
int crew_decode(Crew *crew, const TraceThread *thread, Join *join);

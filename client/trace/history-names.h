/* Names for the numbers in a history's entries. */
#pragma once

#include "client/trace/trace.h"
#include "common/symbols/unwind.h"

/*
 * Replaces `stack` by the frames of a chain, named by the code that was mapped at `time_ns`. They
 * have no stack pointers. Chain 0 gives none. Fails only without memory.
 *
 * Each frame is looked up once for all threads, so only one thread may call this at a time.
 */
int history_name_stack(Trace *trace, uint32_t chain, uint64_t time_ns, Backtrace *stack);

/* The process from whose history a chain came. */
const TraceProcess *history_chain_owner(const Trace *trace, uint32_t chain);

/* What a wait was for, such as a path. To be freed. NULL without memory. */
static inline char *history_name_object(const Trace *trace, const WaitFacts *facts) {
    return chain_text(&trace->links, facts->object);
}

/* The same for one path, peer or pipe in all processes. 0 if there is none, or no memory. */
uint64_t history_object_key(const Trace *trace, const WaitFacts *facts);

typedef enum ObjectKind {
    OBJECT_OTHER,
    OBJECT_CONNECTION, /* A TCP socket, or a local one. */
    OBJECT_ONE_WAY,    /* A pipe without a path, or a UDP socket. */
} ObjectKind;

ObjectKind history_object_kind(const Trace *trace, const WaitFacts *facts);

typedef struct SyscallName {
    char text[32];
} SyscallName;

/* "recvfrom", or "syscall 999" for one that is newer than this program. */
SyscallName history_name_syscall(const WaitFacts *facts);

void history_names_free(HistoryNames *names);

/*
 * A decoder that reads flow events from text, for testing what comes after decoders. A script is
 * words of the form KIND:NAME@ADDRESS, the first at time 10, the next at 20, and so on to FLOW_END:
 *
 *     resume:main  call:f@7  jump:g  leave:[syscall]@9  resume:g@9  return:main@7  gap:lost
 *     sample:main/f  hold:main/f  wait:main/g/[blocked]  idle  unseen:cause
 *
 * For a call or a leave, the address is the one to come back to. On a track that is
 * `by_stack_pointer`, each address is one, but for a hold's: see nesting.h.
 */
#pragma once

#include "client/timeline/timeline.h"
#include "tests/support/support.h"

enum { SCRIPT_PID = 100, SCRIPT_TID = 101, SCRIPT_CALL_TARGET = 0xabc };

/* Addresses from here on hold code that is replaced at SCRIPT_EXEC_NS. */
enum { SCRIPT_OLD_CODE = 5000, SCRIPT_EXEC_NS = 35 };

/* Only here do functions have bounds: 1100 is the entry of one, and 1101 is inside it. */
enum { SCRIPT_FIRST_FUNCTION = 1000, SCRIPT_FUNCTION_BYTES = 100, SCRIPT_FUNCTIONS = 10 };

/* How many events the decoder hands over at a time. */
extern size_t script_batch_events;

/* A trace of one thread, the same throughout a test. */
Trace *script_trace(void);
void script_add_off_cpu(uint64_t from_ns, uint64_t to_ns, bool preempted);

/* That thread as one engine sees it. */
Track script_track(TimeQuality quality);

/* Returns how many times the script had to be decoded. */
unsigned script_play(const char *script, Track track, size_t hold_limit, SliceSink *sink);

/* A hold limit that no test reaches. */
enum { HOLD_ALL = 1 << 22 };

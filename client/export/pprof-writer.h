/*
 * Writes the messages of pprof's profile.proto. Protobuf lets the fields of a Profile come in any
 * order, so each string, function or location is written when it is first needed.
 */
#pragma once

#include "common/symbols/address-space.h"

/* Starts out zeroed but for `buffer`. A failed allocation is remembered, to be checked once. */
typedef struct PprofWriter {
    Buffer *buffer;
    uint64_t string_count, function_count, location_count;
    bool out_of_memory;
} PprofWriter;

typedef struct PprofHeader {
    bool has_clock; /* Without one, the values count events. */
    uint64_t period;
    uint64_t realtime_ns; /* Of its start, or 0. */
    uint64_t duration_ns;
} PprofHeader;

typedef struct PprofThread {
    pid_t pid, tid;
    uint64_t process_name, thread_name; /* From pprof_put_string(). */
} PprofThread;

typedef enum PprofState { PPROF_RUNNING, PPROF_BLOCKED, PPROF_PREEMPTED } PprofState;

typedef ARRAY(uint64_t) PprofLocations; /* Innermost first. */

/* This must come first. The sample types are "cpu", which is the default, and "wait". */
void pprof_put_header(PprofWriter *writer, const PprofHeader *header);

void pprof_put_comment(PprofWriter *writer, const char *text);

/* `id` is the caller's, and not 0. */
void pprof_put_mapping(PprofWriter *writer, uint64_t id, const Region *region);

/* Each returns the number by which later messages refer to it. `mapping` may be 0. */
uint64_t pprof_put_string(PprofWriter *writer, const char *text);
uint64_t pprof_put_function(PprofWriter *writer, const char *name, SourceLine source);
uint64_t pprof_put_location(PprofWriter *writer, uint64_t mapping, uint64_t function,
                            uint32_t line);

void pprof_put_sample(PprofWriter *writer, const PprofThread *thread, PprofState state,
                      const PprofLocations *stack, uint64_t time_ns);

/*
 * Where threads wait. A sample is taken as a thread leaves the CPU. For one that has slept since
 * before attach there is none, so a worker reads its registers and stack from /proc.
 */
#pragma once

#include "daemon/engine/engine.h"

enum { SAMPLES_RING, WAITS_RING, SAMPLE_ENGINE_RINGS };

/* Appends a RECORD_ASLEEP, unless the thread is awake. */
int waits_read_sleeper(const Visit *visit, pid_t tid, Buffer *look, Error *error);

/* Before a freeze and after it. The count tells whether a thread has slept on meanwhile. */
int waits_count_switches(Engine *engine, Capture *capture, Error *error);
int waits_read_last_sleepers(Engine *engine, Capture *capture, const Visit *visit, Error *error);

int waits_write(const Engine *engine, const ThreadCopy *copy, ManifestThread *thread, Draft *draft,
                Error *error);

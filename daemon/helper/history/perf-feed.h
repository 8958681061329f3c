/*
 * Makes the hooks' events from perf records, where there are no hooks. Each thread has a ring with
 * its context switches, CPU samples, mappings and names. With a privileged daemon it has a second,
 * which the kernel overwrites with its stack each time that it leaves the CPU.
 */
#pragma once

#include "daemon/helper/history/process.h"

/* Often enough to catch the stack of any long wait before it is overwritten. */
#define PERF_FEED_TICK_NS (20 * NS_PER_MS)

/* Takes over `fd`. */
int perf_feed_add_ring(ProcessHistory *process, const RingHandover *handover, int fd);

/* Ends the thread, if its records have not. */
void perf_feed_remove(ProcessHistory *process, pid_t tid);
void perf_feed_clear(ProcessHistory *process);

void perf_feed_drain(ProcessHistory *process);

/* Fills in what the hooks would hold of the thread. */
void perf_feed_describe(ProcessHistory *process, ThreadStatus *status);

/* Takes records as if the thread's ring held them. */
void perf_feed_replay(ProcessHistory *process, pid_t tid, Bytes records);

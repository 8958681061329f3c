/* Gives a recording's threads their part of its HISTORY_FILE. */
#pragma once

#include "client/trace/trace.h"

/*
 * For the newest process. The threads must be its own, and have their streams. Those that have any
 * also get their `off_cpu`. `file` is empty if the recording lacks it. -EBADMSG if its tables are
 * damaged.
 */
int history_read(Trace *trace, Bytes file);

/* Reads the Intel PT in a perf.data, as docs/importing.md describes. */
#pragma once

#include "client/trace/trace.h"

/* `path_fd` may be O_PATH. A FIFO cannot be looked into, and no other source comes through one. */
bool perf_data_recognize(int path_fd);

/* These fill a new Trace. Damage that leaves something to decode is one of its warnings. */
int perf_data_read(Trace *trace, int path_fd, Error *error);
int perf_data_read_stream(Trace *trace, int fd, Error *error);

/* `input` must outlive the Trace. `dir_fd` is the directory that perf wrote it in, or -1. */
int perf_data_parse(Trace *trace, Bytes input, int dir_fd, Error *error);

/* For each kind of source: whether `fd`, an O_PATH descriptor, is one; and how to fill a Trace. */
#pragma once

#include "client/trace/trace.h"

/* See docs/recording-format.md. Damage to an image is a warning; any other damage is an error. */
bool recording_recognize(int fd);
int recording_read(Trace *trace, int dir_fd, const char *path, Error *error);

/* For the newest process, which has its manifest. Its threads are appended, and not sorted in. */
int recording_read_files(Trace *trace, int dir_fd, const char *path, Error *error);

/* Several recordings as one trace. An error names the one that is at fault. */
int recordings_read(Trace *trace, const Strings *paths, Error *error);

/* A PTTRAIL_FILE, which must outlive the trace. Damage costs the chunks that it touches. */
bool trail_file_recognize(int fd);
int trail_file_read(Trace *trace, Bytes file, Error *error);

/* The directory of magic-trace's direct backend: one thread's PT. Only the lack of that fails. */
bool magic_trace_recognize(int fd);
int magic_trace_read(Trace *trace, int dir_fd, Error *error);

/* The file that camtrail writes, and the .idx file beside it. */
bool camtrail_recognize(int fd);
int camtrail_read(Trace *trace, const char *path, Error *error);

/* The files of other tools' traces, mapped for as long as the Trace lives. */
#pragma once

#include "client/trace/trace.h"

/* Opens nothing but a regular file. The error names `path`. */
int mapped_file_open(Trace *trace, int dir_fd, const char *path, Bytes *ret, Error *error);

/* For a file that the trace can do without: a failure is a warning that ends in `consequence`. */
int mapped_file_try(Trace *trace, int dir_fd, const char *path, const char *consequence, Bytes *ret,
                    Error *error);

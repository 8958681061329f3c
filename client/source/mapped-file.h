/* The files of a source, mapped for as long as the Trace lives. */
#pragma once

#include "client/trace/trace.h"

/* Opens nothing but a regular file. The error names `path`. */
int source_file_open(int dir_fd, const char *path, Error *error);
int mapped_file_open(Trace *trace, int dir_fd, const char *path, Bytes *ret, Error *error);

/* For a file that the trace can do without: a failure is a warning that ends in `consequence`. */
int mapped_file_try(Trace *trace, int dir_fd, const char *path, const char *consequence, Bytes *ret,
                    Error *error);

/* Reads a recording directory, as docs/recording-format.md describes it. */
#pragma once

#include "client/trace/trace.h"

bool recording_recognize(int fd);

/* Fills a new Trace. Damage to an image is one of its warnings; any other damage is an error. */
int recording_read(Trace *trace, int dir_fd, const char *path, Error *error);

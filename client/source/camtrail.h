/* Reads the file that camtrail writes, and the .idx file beside it. */
#pragma once

#include "client/trace/trace.h"

bool camtrail_recognize(int fd);
int camtrail_read(Trace *trace, const char *path, Error *error);

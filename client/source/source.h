/* Opens whatever the user names as a source, telling its kind by its content. */
#pragma once

#include "client/trace/trace.h"

int source_open(const char *path, Trace **ret, Error *error);

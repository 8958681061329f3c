/* Opens whatever the user names as a source, telling its kind by its content. */
#pragma once

#include "client/trace/trace.h"

int source_open(const char *path, const DecodeOptions *options, Trace **ret, Error *error);

/* Debug files from the servers in $DEBUGINFOD_URLS. */
#pragma once

#include "common/array.h"

/*
 * Returns a descriptor of the cached file, or a negative errno. Does nothing unless the variable is
 * set. Once the servers fail to answer, the user is told, and they are not asked again.
 */
int debuginfod_fetch(Bytes build_id, const char *path);

/* Making a directory's new files durable, in whichever way is quicker. */
#pragma once

#include <stddef.h>

/* From this many files on, one syncfs() may replace an fsync() of each. */
enum { FLUSH_MANY_FILES = 32 };

/* Leaves out files with several links: those are binaries, which images.c has synced. */
int flush_tree(int dir_fd, size_t files);

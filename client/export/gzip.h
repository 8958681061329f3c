/* Compresses buffers into one gzip stream and writes it, with a second thread if it may. */
#pragma once

#include "common/array.h"

typedef struct Gzip Gzip;

/* `fd` must stay open until gzip_free(). Read *bytes_written only after the last write. */
int gzip_new(int fd, bool threaded, uint64_t *bytes_written, Gzip **ret);
void gzip_free(Gzip *gzip);

/*
 * Takes the buffer, and leaves an empty one in its place. A failure may be reported some calls late,
 * except that the `last` call waits until all is written.
 */
int gzip_write(Gzip *gzip, Buffer *buffer, bool last);

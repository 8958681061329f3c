/* Compresses buffers into one gzip stream and writes it, with a second thread if it may. */
#pragma once

#include "common/array.h"

typedef struct Gzip Gzip;

/* `fd` must stay open until gzip_free(). Read *bytes_written only after the last write. */
int gzip_new(int fd, bool threaded, uint64_t *bytes_written, Gzip **ret);
void gzip_free(Gzip *gzip);

/*
 * Takes the buffer, and leaves an empty one in its place. A failure may be reported some calls
 * late, except that the `last` call waits until all is written.
 */
int gzip_write(Gzip *gzip, Buffer *buffer, bool last);

/*
 * Keeps what is written from now on in memory, compressed, so that more can be put in front of it.
 * Takes the buffer, which comes before all that.
 */
int gzip_hold(Gzip *gzip, Buffer *buffer);

/*
 * Ends the holding with this buffer. What is written next comes before what was held, until
 * gzip_release(). -ENOBUFS if it was too much to hold: then it is lost, and nothing is held.
 */
int gzip_set_aside(Gzip *gzip, Buffer *buffer);
int gzip_release(Gzip *gzip, Buffer *buffer);

/* Ends the holding, and forgets what was held. */
void gzip_discard(Gzip *gzip);

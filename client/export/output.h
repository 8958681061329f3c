/* Where an exporter's bytes go: buffered, gzipped if wanted, and into a file only when whole. */
#pragma once

#include "client/export/gzip.h"
#include "common/error.h"

typedef enum Packing { PACKING_NONE, PACKING_GZIP, PACKING_GZIP_THREADED } Packing;

typedef struct Output {
    Buffer buffer; /* Exporters append to this, and call output_drain() now and then. */
    Gzip *gzip;
    uint64_t bytes_written;
    const char *name; /* For messages. */
    int fd;
    char *path;  /* The file to be replaced; NULL when writing straight to a pipe or the like. */
    char *aside; /* The unfinished file's name, while it has one. */
} Output;

#define OUTPUT_INIT ((Output){.fd = -1})

/* A `path` of NULL means standard output. It must outlive the Output. */
int output_open(Output *output, const char *path, Packing packing, Error *error);

/* Writes to a copy of `fd`. The name must outlive the Output. */
int output_open_fd(Output *output, int fd, const char *name, Packing packing, Error *error);

/* Writes the buffer out, if enough has gathered to be worth it. */
int output_drain(Output *output, Error *error);

/*
 * Only with gzip: these let something be put in front of what has been written. Between hold and
 * set_aside comes the later part, and between that and release the earlier. See gzip.h.
 */
int output_hold(Output *output, Error *error);
int output_set_aside(Output *output, Error *error);
int output_release(Output *output, Error *error);
void output_discard(Output *output);

/* Writes the rest and puts the file in place. Without this, output_clear() leaves no trace. */
int output_commit(Output *output, Error *error);

void output_clear(Output *output);

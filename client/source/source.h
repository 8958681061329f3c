/*
 * A source is whatever the user names: a recording, or another tool's trace. source_open() tells
 * its kind by its content and calls that kind's reader. A reader maps the files, fills in what it
 * knows of a manifest, and gives each thread its streams and its address space. It treats all of
 * that as untrusted, and decodes nothing.
 */
#pragma once

#include "client/trace/trace.h"

int source_open(const char *path, const DecodeOptions *options, Trace **ret, Error *error);

/* One source of any kind, or several recordings of one host and boot as one trace. */
int sources_open(const Strings *paths, const DecodeOptions *options, Trace **ret, Error *error);

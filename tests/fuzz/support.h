/* What the fuzz targets share. Whatever fails in here ends the run. */
#pragma once

#include "client/trace/trace.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))

_Noreturn void fuzz_fail(const char *condition, const char *file, int line);

/* A directory that lasts as long as the process. */
const char *fuzz_directory(void);

/* Replaces a file in that directory. The path holds until the next call. */
const char *fuzz_write(const char *name, Bytes content);

/* For inputs that stand for several files: takes what comes before the next line of "====". */
Bytes fuzz_next_part(Bytes *input);

/* Reads each byte, so that ASan sees a range that is out of bounds. */
void fuzz_touch(Bytes bytes);

/* Decodes all of a trace, and requires that its slices nest and that time never goes back. */
void fuzz_decode(Trace *trace);

/* The same for whatever is at `path`, unless it is refused. Binaries are sought in that directory.
 */
void fuzz_source(const char *path);

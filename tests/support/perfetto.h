/* Asks Perfetto's own trace processor about a file. Skips the test where it cannot be had. */
#pragma once

#include "tests/support/support.h"

/* The directory with the trace processor and the UI. Skips the test if they cannot be fetched. */
const char *perfetto_rig(void);

/*
 * Asserts that the file loads with no error and no unclosed slice. Returns an array with the rows
 * of each query, so "/1/0/name" is a cell in the first row of the second.
 */
#define perfetto_query(path, ...) perfetto_query_all(path, ARGV(__VA_ARGS__))
json_object *perfetto_query_all(const char *path, const char *const *queries);

/* Decodes a source, and asserts that Perfetto finds just the slices that the report counts. */
void assert_perfetto_agrees_with_report(const char *source);

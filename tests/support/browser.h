/* Headless Chromium, by way of tests/rigs/browser. */
#pragma once

#include "tests/support/support.h"

/*
 * Opens `url`, and returns the first true value that the expression has in one of its frames. The
 * browser can reach only `servers`, as HOST:PORT. It leaves screenshots/NAME.png in the build
 * directory.
 */
json_object *browse(const char *name, const char *scheme, const char *url, const char *expression,
                    const char *const servers[2]);

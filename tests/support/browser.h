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

/* Starts a browser that can reach nothing, for a test to use a page in. */
Child *browser_start(void);

/* Opens a file in the "light" or "dark" scheme. A width under 600 makes it a phone, with touch. */
void browser_open(Child *browser, const char *path, const char *scheme, int width);

/* One of the verbs of tests/rigs/browser/drive.js, with its arguments. Returns its answer. */
#define browser_do(browser, ...) browser_do_argv(browser, ARGV(__VA_ARGS__))
json_object *browser_do_argv(Child *browser, const char *const *words);

/* Waits until an element that the selector matches is shown with `part` in its text. */
void browser_await_text(Child *browser, const char *selector, const char *part);

/* Leaves screenshots/NAME.png in the build directory. */
void browser_screenshot(Child *browser, const char *name);

/* Asserts that no page made a request, threw, opened a dialog or broke its own policy. */
void browser_finish(Child *browser);

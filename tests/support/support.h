/*
 * What tests share: scratch space, child processes and JSON. A helper that cannot do its job fails
 * the test. All that helpers return is released when the test ends, so tests free nothing.
 */
#pragma once

#include <criterion/criterion.h>
#include <sys/types.h>

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"

/* Only a hang should meet these: how long a test may take, and wait for any one thing. */
enum { TEST_TIMEOUT_S = 300, PATIENCE_S = 120 };

/*
 * Declares a suite whose tests may use these helpers. One that needs longer goes without a timeout,
 * as Criterion loses track of a longer one when tests run side by side.
 */
#define SUITE(name) TestSuite(name, .fini = support_teardown, .timeout = TEST_TIMEOUT_S)

void support_teardown(void);

/* Has `release` called on `object` when the test ends, latest first. Returns the object. */
void *at_teardown(void (*release)(void *), void *object);

/* For a long test that would show nothing new there. tests/allowed-skips.txt must list it. */
void skip_under_asan(void);

char *format(const char *pattern, ...) _printf_(1, 2);

#define assert_contains(text, part)                                                    \
    do {                                                                               \
        const char *text_ = (text), *part_ = (part);                                   \
        cr_assert(strstr(text_, part_), "expected \"%s\" in:\n%.4000s", part_, text_); \
    } while (0)

#define assert_lacks(text, part)                                                          \
    do {                                                                                  \
        const char *text_ = (text), *part_ = (part);                                      \
        cr_assert(!strstr(text_, part_), "unexpected \"%s\" in:\n%.4000s", part_, text_); \
    } while (0)

/* Asks again and again, for the few things that announce themselves with no event. */
#define AWAIT(condition)                                             \
    for (uint64_t began_ = clock_ns(CLOCK_MONOTONIC); !(condition);) \
    pause_or_give_up(began_, #condition)

void pause_or_give_up(uint64_t began_ns, const char *condition);

/* Files */

/* A path in this test's own directory, which other users may pass through. */
char *scratch(const char *name);

/* Below the build and source directories. $PTTRACE_BUILD_DIR overrides the first. */
char *build_path(const char *relative);
char *source_path(const char *relative);

/*
 * One of the product's programs: from $PTTRACE_BIN_DIR if that is set, else as built. The daemon's
 * come from $PTTRACE_DAEMON_DIR if that is set.
 */
char *product(const char *name);

/* One of tests/programs, as built. */
char *program(const char *name);

/* Followed by a NUL, so text can be used as a string. */
Bytes read_file(const char *path);
char *read_text(const char *path);
void write_file(const char *path, const void *data, size_t size);
void write_text(const char *path, const char *text);

/* As `rm -r`, but a daemon may add or remove files in it meanwhile. */
void remove_from_store(const char *path);

/* Processes */

#define ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct Result {
    int status; /* The exit code, or 128 plus the signal. */
    char *out;
    char *err;
} Result;

typedef struct Child {
    pid_t pid;
    FILE *in;
    FILE *out;
    char *err_path;
} Child;

/* Starts a command with pipes for stdin and stdout. It is killed if it outlives the test. */
Child *child_start(const char *const *argv);

/* The next line of its output, without the newline. A timeout logs what each thread does. */
char *child_read_line(Child *child);
void child_write_line(Child *child, const char *line);

/* Closes its input, takes the rest of its output and waits for it. */
Result child_finish(Child *child);

Result run_argv(const char *const *argv);
#define run(...) run_argv(ARGV(__VA_ARGS__))
#define ptctl(...) run(product("ptctl"), __VA_ARGS__)

/* Asserts exit code 0, and returns the output less its last newline. */
char *ok(Result result);

/* Asserts this exit code, no output, and a single line on stderr that contains `part`. */
void assert_refused(Result result, int status, const char *part);

/* JSON */

json_object *parse_json(const char *text);

/* An array with an object for each line. */
json_object *parse_json_lines(const char *text);

/* By JSON pointer, such as "/threads/0/tid". The value must be there. */
json_object *json_at(json_object *root, const char *pointer);
int64_t int_at(json_object *root, const char *pointer);
const char *text_at(json_object *root, const char *pointer);
size_t length_at(json_object *root, const char *pointer);

/* The first object in `array` whose `key` reads as `value`, or NULL. */
json_object *json_find(json_object *array, const char *key, const char *value);

#include "tests/system/pt-truth.h"

#include <inttypes.h>

static void truth_free(void *object) {
    Truth *truth = object;

    ARRAY_FOREACH(thread, &truth->threads)
        array_clear(&thread->calls);
    array_clear(&truth->threads);
    free(truth);
}

static void read_thread(Truth *truth, char *text) {
    Thread thread = {.tid = (pid_t)strtol(strsep(&text, "\n") + strlen("thread"), NULL, 10)};
    uint64_t just_called = 0;

    for (char *line; (line = strsep(&text, "\n")) && *line;) {
        const char *kind = strsep(&line, " ");
        uint64_t from = strtoull(line, &line, 16);
        uint64_t to = strtoull(line, &line, 16);

        if (streq(kind, "call") && ARRAY_PUSH(&thread.calls, (Call){to, strtoull(line, NULL, 10)}))
            cr_assert_fail("out of memory");

        /* An overflow takes the branch just before it along. */
        if (streq(kind, "overflow") && from == just_called && thread.calls.count > 0)
            thread.calls.count--;
        just_called = streq(kind, "call") ? to : 0;
        truth->n_overflows += streq(kind, "overflow");
        truth->n_signals += streq(kind, "signal");
    }
    truth->n_calls += thread.calls.count;
    cr_assert_eq(ARRAY_PUSH(&truth->threads, thread), 0);
}

Truth *read_truth(const char *directory) {
    Truth *truth = at_teardown(truth_free, calloc(1, sizeof(*truth)));

    truth->directory = directory;
    for (;;) {
        const char *path = format("%s/%zu.truth", directory, truth->threads.count);

        if (access(path, F_OK) < 0)
            break;
        read_thread(truth, read_text(path));
    }
    cr_assert_gt(truth->n_calls, 0);
    return truth;
}

const char *new_stream_directory(void) {
    static unsigned count;

    return scratch(format("stream-%u", count++));
}

const char *value_of(const char *line, const char *key) {
    const char *found = strstr(line, key);

    if (!found)
        cr_assert_fail("no %s in %s", key, line);
    found += strlen(key);
    return found + strspn(found, ": \"");
}

uint64_t number_of(const char *line, const char *key) {
    return strtoull(value_of(line, key), NULL, 0);
}

static const Call *next_true_call(Truth *truth, const char *line) {
    pid_t tid = (pid_t)number_of(line, "\"tid\"");

    ARRAY_FOREACH(thread, &truth->threads)
        if (thread->tid == tid && thread->n_checked < thread->calls.count)
            return &thread->calls.items[thread->n_checked++];
    cr_assert_fail("a call that never happened: %s", line);
    abort();
}

Decoded assert_true_events(Truth *truth, char *text) {
    Decoded decoded = {0};

    ARRAY_FOREACH(thread, &truth->threads)
        thread->n_checked = 0;
    for (const char *line; (line = strsep(&text, "\n"));) {
        const char *kind = value_of(line, "\"kind\"");

        decoded.n_gaps += skip_prefix(kind, "gap") != NULL;
        if (!skip_prefix(kind, "call"))
            continue;

        const Call *call = next_true_call(truth, line);
        if (number_of(line, "\"address\"") != call->target)
            cr_assert_fail("expected a call of %#" PRIx64 " at %" PRIu64 ", not %s", call->target,
                           call->time_ns, line);

        uint64_t error_ns = imaxabs((intmax_t)(number_of(line, "\"ts\"") - call->time_ns));
        decoded.worst_error_ns = MAX(decoded.worst_error_ns, error_ns);
    }

    ARRAY_FOREACH(thread, &truth->threads)
        cr_assert_eq(thread->n_checked, thread->calls.count, "thread %d: %zu calls of %zu",
                     thread->tid, thread->n_checked, thread->calls.count);
    return decoded;
}

void assert_perf_agrees(const Truth *truth) {
    const char *path = format("%s/perf.data", truth->directory);
    char *text = ok(run("perf", "script", "-i", path, "--itrace=ce", "-F", "flags,ip"));
    size_t n_calls = 0;

    assert_lacks(text, "error");
    for (const char *line; (line = strsep(&text, "\n"));)
        n_calls += strstr(line, "call") && !strstr(line, "syscall");
    cr_assert_eq(n_calls, truth->n_calls, "perf finds %zu calls of %zu", n_calls, truth->n_calls);
}

#include "client/trace/progress.h"

#include "tests/unit/slice-log.h"

SUITE(progress);

static char *shown;
static size_t shown_size;

static void close_terminal(void *terminal) {
    fclose(terminal);
    free(shown);
}

static FILE *open_terminal(void) {
    return at_teardown(close_terminal, open_memstream(&shown, &shown_size));
}

Test(progress, streams_add_up_and_the_line_changes_once_for_each_percent) {
    Progress progress;

    progress_start(&progress, open_terminal(), 100 * MIB);
    progress_next_stream(&progress, 98 * MIB, "one");
    progress_next_stream(&progress, 2 * MIB, "two");
    for (uint64_t done = 0; done <= 2 * MIB; done += KIB)
        progress_update(&progress, done);

    cr_assert_str_eq(shown, "\r  0% of 100 MiB: one\r\r 98% of 100 MiB: two\r"
                            "\r 99% of 100 MiB: two\r\r100% of 100 MiB: two\r");
}

Test(progress, a_stream_that_is_decoded_twice_says_so_and_counts_once) {
    Progress *progress = &script_trace()->progress;

    progress_start(progress, open_terminal(), 4 * MIB);
    progress_next_stream(progress, MIB, "first");
    script_play("resume:f return:g return:main", script_track(TIME_MEASURED), 1,
                &slice_log_new()->sink);
    progress_next_stream(progress, 3 * MIB, "next");

    assert_contains(shown, "\r  0% of 4 MiB: decoding, second pass\r\r 25% of 4 MiB: next ");
}

#include "client/trace/progress.h"

#include "common/quantity.h"

void progress_start(Progress *progress, FILE *terminal, uint64_t total_bytes) {
    *progress = (Progress){
        .terminal = total_bytes >= PROGRESS_MIN_BYTES ? terminal : NULL,
        .total = total_bytes,
        .activity = "",
    };
}

void progress_next_stream(Progress *progress, uint64_t bytes, const char *activity) {
    progress->before += TAKE(progress->stream, bytes);
    progress_repeat_stream(progress, activity);
}

void progress_repeat_stream(Progress *progress, const char *activity) {
    progress->activity = activity;
    progress->due = 0;
    progress_update(progress, 0);
}

/* Blanks rather than escape sequences, which not every terminal knows. */
static void replace_line(Progress *progress, const char *line, int width) {
    fprintf(progress->terminal, "\r%-*s\r", progress->width, line);
    fflush(progress->terminal);
    progress->width = width;
}

void progress_draw(Progress *progress, uint64_t done_bytes) {
    uint64_t done = MIN(progress->before + MIN(done_bytes, progress->stream), progress->total);
    char line[80];

    int width =
        snprintf(line, sizeof(line), "%3u%% of %s: %s", (unsigned)(done * 100 / progress->total),
                 format_size(progress->total).text, progress->activity);
    replace_line(progress, line, width);
    progress->due = done_bytes + progress->total / 100;
}

void progress_stop(Progress *progress) {
    if (progress->width > 0)
        replace_line(progress, "", 0);
    *progress = (Progress){0};
}

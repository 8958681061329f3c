#include "client/report/text.h"

#include <inttypes.h>

#include "common/runtimes/hotspot/jdk.h"
#include "common/text.h"

/* About three lines of a table in 80 columns. */
enum { PATH_COLUMNS = 140, LEADING_FRAMES = 3, LOCATED_FRAMES = 2, SHORT_PATH_FRAMES = 6 };

#define SEPARATOR " < "

typedef enum Worth { WORTH_LITTLE, WORTH_SOME, WORTH_MUCH, WORTH_MOST } Worth;

/* A name without a file is a span, or a script's function amid those of its interpreter. */
static Worth worth_of(const Symbol *symbol, size_t place) {
    if (place == 0)
        return WORTH_MOST;
    if (symbol->kind == SYMBOL_UNNAMED)
        return WORTH_LITTLE;
    if (place < LEADING_FRAMES)
        return WORTH_MOST;
    return symbol->kind == SYMBOL_FUNCTION && !symbol->image ? WORTH_MUCH : WORTH_SOME;
}

/* The frame that overruns the room is the last to be taken, so long names cannot empty a path. */
static void choose_frames(const Symbol *const *path, size_t count, bool *chosen) {
    size_t used = 0;

    for (int worth = WORTH_MOST; worth >= WORTH_LITTLE; worth--)
        for (size_t i = 0; i < count && (used < PATH_COLUMNS || worth == WORTH_MOST); i++)
            if (worth_of(path[i], i) == (Worth)worth) {
                chosen[i] = true;
                used += text_width(short_name(path[i]->name)) + strlen(SEPARATOR);
            }
}

void put_path(Screen *screen, const Symbol *const *path, size_t count, bool has_more) {
    bool chosen[PATH_FRAMES] = {0};
    size_t indent = screen->used;

    while (count > 0 && !path[count - 1])
        count--;
    if (count == 0)
        return;

    choose_frames(path, count, chosen);
    screen_wrap(screen, indent, STYLE_PLAIN, "%s", short_name(path[0]->name));
    for (size_t i = 1; i < count; i++)
        if (chosen[i])
            screen_wrap(screen, indent, STYLE_FAINT, "%s%s", chosen[i - 1] ? SEPARATOR : " << ",
                        short_name(path[i]->name));
    if (has_more || !chosen[count - 1])
        screen_wrap(screen, indent, STYLE_FAINT, SEPARATOR "...");
}

size_t path_end_in_program(const CallPath *path) {
    const PathFrame *frames = path->frames.items;
    size_t end = path->frames.count;

    while (end > 0 && (symbol_is_in_c_library(frames[end - 1].symbol) ||
                       streq(frames[end - 1].symbol->name, "_start")))
        end--;
    return end ?: path->frames.count;
}

/* The frame of Java's library that the program's innermost method has called, or else 0. */
static size_t find_call_of_jdk(const PathFrame *frames, size_t end) {
    for (size_t i = 0; i < end; i++) {
        const Symbol *symbol = frames[i].symbol;

        if (symbol->kind == SYMBOL_FUNCTION && !symbol->image && !is_jdk_method(symbol->name))
            return i > 0 && is_jdk_method(frames[i - 1].symbol->name) ? i - 1 : 0;
    }
    return 0;
}

/* Of such a library's innermost frames, only the function that the program called says anything. */
static size_t path_start_in_program(const CallPath *path, size_t end) {
    const PathFrame *frames = path->frames.items;
    size_t start = find_call_of_jdk(frames, end);

    while (start + 1 < end && symbol_is_in_c_library(frames[start].symbol) &&
           symbol_is_in_c_library(frames[start + 1].symbol))
        start++;
    return start;
}

/* A recursion, or a run of frames without names. */
static bool adds_little(const Symbol *caller, const Symbol *callee) {
    return caller == callee || (caller->kind == SYMBOL_UNNAMED && callee->kind == SYMBOL_UNNAMED);
}

void put_call_path(Screen *screen, const CallPath *path, size_t lines) {
    const PathFrame *frames = path->frames.items;
    size_t end = path_end_in_program(path), start = path_start_in_program(path, end);
    size_t indent = screen->used, last_line = screen->lines + lines - 1, located = 0;
    const char *separator = "";

    for (size_t i = start; i < end; i++) {
        const Symbol *symbol = frames[i].symbol;

        if (end - start > SHORT_PATH_FRAMES && i > start && i + 1 < end &&
            adds_little(symbol, frames[i - 1].symbol)) {
            separator = " << ";
            continue;
        }

        SourceLine line = located < LOCATED_FRAMES && !symbol_is_in_c_library(symbol) &&
                                  !is_jdk_method(symbol->name)
                              ? call_path_line(path, i)
                              : (SourceLine){0};
        _cleanup_free_ char *place =
            line.file ? text_format(" (%s:%" PRIu32 ")", path_basename(line.file), line.line)
                      : NULL;
        ShortName buffer;
        const char *name = name_shorten(symbol->name, NULL, &buffer);
        size_t width = strlen(separator) + text_width(name) + text_width(place ?: "");

        if (i > start && width + strlen(SEPARATOR "...") > screen_room(screen)) {
            if (screen->lines >= last_line) {
                screen_put(screen, STYLE_FAINT, SEPARATOR "...");
                return;
            }
            screen_end_line(screen);
            screen_put(screen, STYLE_PLAIN, "%*s", (int)MIN(indent, screen->columns / 2), "");
            separator++;
        }
        screen_put(screen, STYLE_FAINT, "%s", separator);
        screen_put(screen, STYLE_PLAIN, "%s", name);
        screen_put(screen, STYLE_FAINT, "%s", place ?: "");
        located += place != NULL;
        separator = SEPARATOR;
    }
}

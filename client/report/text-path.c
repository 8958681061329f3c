#include "client/report/text.h"

#include "common/text.h"

/* About three lines of a table in 80 columns. */
enum { PATH_COLUMNS = 140, LEADING_FRAMES = 3 };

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
                used += text_width(path[i]->name) + strlen(SEPARATOR);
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
    screen_wrap(screen, indent, STYLE_PLAIN, "%s", path[0]->name);
    for (size_t i = 1; i < count; i++)
        if (chosen[i])
            screen_wrap(screen, indent, STYLE_FAINT, "%s%s", chosen[i - 1] ? SEPARATOR : " << ",
                        path[i]->name);
    if (has_more || !chosen[count - 1])
        screen_wrap(screen, indent, STYLE_FAINT, SEPARATOR "...");
}

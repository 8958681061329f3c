#include "client/report/screen.h"

#include <stdarg.h>
#include <sys/ioctl.h>

#include "common/text.h"

#define CUT_MARK ".."

enum { NARROWEST = 40, USUAL_COLUMNS = 80, PUNCTUATION_COLUMNS = 4 };

Screen screen_open(FILE *out) {
    const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
    struct winsize size = {0};

    if (!isatty(fileno(out)))
        return (Screen){out, SIZE_MAX};

    ioctl(fileno(out), TIOCGWINSZ, &size);
    return (Screen){out, size.ws_col ? MAX(size.ws_col, NARROWEST) : USUAL_COLUMNS,
                    !(no_colour && *no_colour) && !streq(terminal ?: "", "dumb")};
}

size_t screen_room(const Screen *screen) {
    return screen->columns - screen->used;
}

static void write_piece(Screen *screen, Style style, const char *text, Extent extent) {
    static const char *const codes[] = {
        [STYLE_HEADING] = "1", [STYLE_FAINT] = "2", [STYLE_WORSE] = "1;31", [STYLE_BETTER] = "32"};

    if (screen->colour && style != STYLE_PLAIN)
        fprintf(screen->out, "\033[%sm%.*s\033[0m", codes[style], (int)extent.bytes, text);
    else
        fwrite(text, 1, extent.bytes, screen->out);
    screen->used += extent.columns;
}

static char *_printf_(1, 0) format_printable(const char *format, va_list arguments) {
    _cleanup_free_ char *text = NULL;

    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    return text ? text_to_printable(text) : NULL;
}

void screen_put(Screen *screen, Style style, const char *format, ...) {
    size_t room = screen_room(screen);
    va_list arguments;

    va_start(arguments, format);
    _cleanup_free_ char *text = format_printable(format, arguments);
    va_end(arguments);
    if (!text)
        return;

    Extent extent = text_fit(text, room);
    if (!text[extent.bytes]) {
        write_piece(screen, style, text, extent);
        return;
    }
    write_piece(screen, style, text, text_fit(text, room - MIN(room, strlen(CUT_MARK))));
    write_piece(screen, style, CUT_MARK, text_fit(CUT_MARK, screen_room(screen)));
    screen->used = screen->columns;
}

void screen_wrap(Screen *screen, size_t indent, Style style, const char *format, ...) {
    va_list arguments;

    va_start(arguments, format);
    _cleanup_free_ char *text = format_printable(format, arguments);
    va_end(arguments);

    indent = MIN(indent, screen->columns / 2);
    for (const char *rest = text; rest && *rest;) {
        Extent extent = text_fit(rest, screen_room(screen));
        const char *space = rest[extent.bytes] ? memrchr(rest, ' ', extent.bytes + 1) : NULL;

        /* A word is broken only if a line of its own would not hold it. */
        if (space || (rest[extent.bytes] && screen->used > indent))
            extent.bytes = space ? (size_t)(space - rest) : 0;
        write_piece(screen, style, rest, extent);
        rest += extent.bytes + (space != NULL);
        if (*rest) {
            screen_end_line(screen);
            screen_put(screen, STYLE_PLAIN, "%*s", (int)indent, "");
        }
    }
}

void screen_phrase(Screen *screen, const char *format, ...) {
    size_t indent = MIN(screen->indent, screen->columns / 2);
    va_list arguments;

    va_start(arguments, format);
    _cleanup_free_ char *text = format_printable(format, arguments);
    va_end(arguments);
    if (!text)
        return;

    /* Room is left for the punctuation that may follow. */
    bool breaks = *text == ' ' && screen->used > indent &&
                  text_width(text) + PUNCTUATION_COLUMNS > screen_room(screen);
    if (breaks) {
        screen_end_line(screen);
        screen_put(screen, STYLE_PLAIN, "%*s", (int)indent, "");
    }
    screen_wrap(screen, indent, STYLE_PLAIN, "%s", text + breaks);
}

void screen_end_line(Screen *screen) {
    fputc('\n', screen->out);
    screen->used = 0;
    screen->lines++;
}

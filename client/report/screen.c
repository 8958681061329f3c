#include "client/report/screen.h"

#include <locale.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <wchar.h>

#include "common/text.h"

#define CUT_MARK ".."

enum { NARROWEST = 40, USUAL_COLUMNS = 80 };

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

typedef struct Extent {
    size_t bytes, columns;
} Extent;

/* As much of printable text as fits. It is UTF-8, whatever the user's locale. */
static Extent measure(const char *text, size_t room) {
    static locale_t utf8;
    Extent extent = {0};

    utf8 = utf8 ?: newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t before = uselocale(utf8);
    while (text[extent.bytes]) {
        wchar_t c;
        int length = mbtowc(&c, text + extent.bytes, MB_CUR_MAX),
            width = length > 0 ? wcwidth(c) : 1;
        size_t columns = width < 0 ? 1 : (size_t)width;

        if (columns > room - extent.columns)
            break;
        extent = (Extent){extent.bytes + (size_t)MAX(length, 1), extent.columns + columns};
    }
    uselocale(before);
    return extent;
}

size_t screen_width_of(const char *text) {
    _cleanup_free_ char *printable = text_to_printable(text);

    return measure(printable ?: "", SIZE_MAX).columns;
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

    Extent extent = measure(text, room);
    if (!text[extent.bytes]) {
        write_piece(screen, style, text, extent);
        return;
    }
    write_piece(screen, style, text, measure(text, room - MIN(room, strlen(CUT_MARK))));
    write_piece(screen, style, CUT_MARK, measure(CUT_MARK, screen_room(screen)));
    screen->used = screen->columns;
}

void screen_wrap(Screen *screen, size_t indent, Style style, const char *format, ...) {
    va_list arguments;

    va_start(arguments, format);
    _cleanup_free_ char *text = format_printable(format, arguments);
    va_end(arguments);

    indent = MIN(indent, screen->columns / 2);
    for (const char *rest = text; rest && *rest;) {
        Extent extent = measure(rest, screen_room(screen));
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

void screen_end_line(Screen *screen) {
    fputc('\n', screen->out);
    screen->used = 0;
}

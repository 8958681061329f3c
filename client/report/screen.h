/* Lines for a person to read. They fit the terminal, and nobody's text can control it. */
#pragma once

#include "common/macro.h"

typedef enum Style { STYLE_PLAIN, STYLE_HEADING, STYLE_FAINT, STYLE_WORSE, STYLE_BETTER } Style;

typedef struct Screen {
    FILE *out;
    size_t columns; /* SIZE_MAX if lines may have any length. */
    bool colour;
    size_t used;   /* Of the current line. */
    size_t lines;  /* Those that have ended. */
    size_t indent; /* Where the further lines of screen_phrase() start. */
} Screen;

/* Has a width and colour only if `out` is a terminal, and colour only without NO_COLOR. */
Screen screen_open(FILE *out);

size_t screen_room(const Screen *screen);

/* Adds to the line what fits, and marks a cut. */
void screen_put(Screen *screen, Style style, const char *format, ...) _printf_(3, 4);

/* The same, but goes on in further lines that start at column `indent`. */
void screen_wrap(Screen *screen, size_t indent, Style style, const char *format, ...)
    _printf_(4, 5);

/* Adds a part of a sentence that is best not broken, on a new line if it does not fit this one. */
void screen_phrase(Screen *screen, const char *format, ...) _printf_(2, 3);

void screen_end_line(Screen *screen);

/* The rest of a line, cut to fit or wrapped. */
#define screen_put_line(screen, ...) (screen_put(screen, __VA_ARGS__), screen_end_line(screen))
#define screen_say(screen, style, ...) \
    (screen_wrap(screen, 0, style, __VA_ARGS__), screen_end_line(screen))

/* Writes text as HTML. Nothing that comes from a recording reaches the page in any other way. */
#pragma once

#include "client/report/screen.h"
#include "common/json.h"

/* Someone else's text, for an element or a quoted attribute. A very long one is cut. */
void markup_text(FILE *out, const char *text);

/* The same, but as a link if all of it is an http or https URL. */
void markup_text_or_link(FILE *out, const char *text);

/* As the content of a script element, which it cannot end. 0 or -ENOMEM. */
int markup_json(FILE *out, json_object *json);

/* Takes what the report's functions print. It starts out zeroed, and must not move. */
typedef struct Printout {
    Screen screen;
    char *text; /* Once closed. With colour, styles are in it as a terminal's escapes. */
    size_t size;
} Printout;

/* Both return 0 or -ENOMEM. */
int printout_open(Printout *printout, size_t columns, bool colour);
int printout_close(Printout *printout);

void printout_clear(Printout *printout);

/* A closed printout, with spans for its styles: as it is, or as a paragraph for each line. */
void markup_preformatted(FILE *out, const Printout *printout);
void markup_paragraphs(FILE *out, const Printout *printout);

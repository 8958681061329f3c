#include "client/export/page/markup.h"

#include "common/text.h"

enum { MAX_TEXT_BYTES = 16 * KIB, MAX_PRINTOUT_BYTES = 100 * KIB, INDENT_COLUMNS = 2 };

static void put_escaped(FILE *out, const char *text, size_t size) {
    static const char *const entities[UINT8_MAX + 1] = {
        ['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['"'] = "&quot;", ['\''] = "&#39;"};

    for (const uint8_t *at = (const uint8_t *)text; size-- > 0; at++)
        if (entities[*at])
            fputs(entities[*at], out);
        else
            fputc(*at, out);
}

/* Lines and tabs stay as they are, since an alert's description may have several. */
void markup_text(FILE *out, const char *text) {
    _cleanup_free_ char *copy = text ? strndup(text, MAX_TEXT_BYTES) : NULL;

    for (char *rest = copy; rest;) {
        size_t length = strcspn(rest, "\n\t");
        char separator = TAKE(rest[length], '\0');
        _cleanup_free_ char *printable = text_to_printable(rest);

        put_escaped(out, printable ?: "", strlen(printable ?: ""));
        if (separator)
            fputc(separator, out);
        rest = separator ? rest + length + 1 : NULL;
    }
    if (text && strlen(text) > MAX_TEXT_BYTES)
        fputs("\u2026", out);
}

/* Browsers skip spaces and controls in a URL, so one with those might not lead where it reads. */
static bool is_web_address(const char *text) {
    _cleanup_free_ char *printable = text_to_printable(text);

    return (strncasecmp(text, "http://", strlen("http://")) == 0 ||
            strncasecmp(text, "https://", strlen("https://")) == 0) &&
           printable && streq(printable, text) && !strchr(text, ' ') &&
           strlen(text) <= MAX_TEXT_BYTES;
}

void markup_text_or_link(FILE *out, const char *text) {
    bool is_link = text && is_web_address(text);

    if (is_link) {
        fputs("<a rel=\"noopener noreferrer\" target=\"_blank\" href=\"", out);
        markup_text(out, text);
        fputs("\">", out);
    }
    markup_text(out, text);
    if (is_link)
        fputs("</a>", out);
}

/* Only a "<" can end the element or open a comment in it, and JSON has one only within strings. */
int markup_json(FILE *out, json_object *json) {
    const char *text = json ? json_to_line(json) : NULL;
    if (!text)
        return -ENOMEM;

    for (const char *end; (end = strchr(text, '<')); text = end + 1) {
        fwrite(text, 1, (size_t)(end - text), out);
        fputs("\\u003c", out);
    }
    fputs(text, out);
    return 0;
}

int printout_open(Printout *printout, size_t columns, bool colour) {
    printout->screen = (Screen){open_memstream(&printout->text, &printout->size), columns, colour};
    return printout->screen.out ? 0 : -ENOMEM;
}

int printout_close(Printout *printout) {
    bool has_failed = ferror(printout->screen.out);

    return fclose(TAKE_PTR(printout->screen.out)) != 0 || has_failed ? -ENOMEM : 0;
}

void printout_clear(Printout *printout) {
    if (printout->screen.out)
        fclose(printout->screen.out);
    free(printout->text);
}

/* Returns what follows the escape. */
static const char *put_style(FILE *out, const char *escape) {
    static const char *const tags[][2] = {
        {"\033[0m", "</span>"},
        {"\033[1m", "<span class=\"strong\">"},
        {"\033[2m", "<span class=\"faint\">"},
        {"\033[1;31m", "<span class=\"bad\">"},
    };
    const char *tag = "<span>";

    for (size_t i = 0; i < ELEMENTSOF(tags); i++)
        if (skip_prefix(escape, tags[i][0]))
            tag = tags[i][1];
    fputs(tag, out);
    return strchr(escape, 'm') + 1;
}

/* A Screen makes all text printable, so each escape is its own. Returns the next line. */
static const char *put_line(FILE *out, const char *line) {
    while (*line && *line != '\n') {
        size_t length = strcspn(line, "\033\n");

        put_escaped(out, line, length);
        line = line[length] == '\033' ? put_style(out, line + length) : line + length;
    }
    return line + (*line == '\n');
}

static bool has_line(const Printout *printout, const char *line) {
    return *line && line - printout->text < MAX_PRINTOUT_BYTES;
}

void markup_preformatted(FILE *out, const Printout *printout) {
    const char *line = printout->text;

    while (has_line(printout, line)) {
        bool is_blank = *line == '\n';

        line = put_line(out, line);
        fputc('\n', out);
        if (is_blank)
            line += strspn(line, "\n"); /* The report fills its first screen with these. */
    }
    if (*line)
        fputs("The rest is left out; 'ptctl report' has it.\n", out);
}

/* The report breaks a long stack before one of the faint "<" between its frames. */
static bool continues_stack(const char *line) {
    return skip_prefix(line + strspn(line, " "), "\033[2m<");
}

void markup_paragraphs(FILE *out, const Printout *printout) {
    for (const char *line = printout->text; has_line(printout, line += strspn(line, "\n"));) {
        size_t indent = strspn(line, " ");

        fprintf(out, "<p class=\"level-%zu\">", MIN(indent / INDENT_COLUMNS, 2));
        line = put_line(out, line + indent);
        while (continues_stack(line))
            line = put_line(out, line + strspn(line, " ") - (*line == ' '));
        fputs("</p>\n", out);
    }
}

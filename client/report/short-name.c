#include "client/report/short-name.h"

#include "common/text.h"

enum { MOST_LEVELS = 3, DIFFERENCE_BYTES = 32, MOST_RIVALS = 256 };

typedef struct Writer {
    ShortName *name;
    size_t length; /* It may pass the buffer's size. */
} Writer;

static void write_bytes(Writer *writer, const char *bytes, size_t count) {
    for (size_t i = 0; i < count; i++, writer->length++)
        if (writer->length < sizeof(writer->name->text) - 1) {
            writer->name->text[writer->length] = bytes[i];
            writer->name->text[writer->length + 1] = '\0';
        }
}

static void write_text(Writer *writer, const char *text) {
    write_bytes(writer, text, strlen(text));
}

/* 1 where a bracket opens and -1 where one closes. Those of "operator<<" and "->" do neither. */
static int bracket_step(const char *name, const char *at) {
    const char *word_end = at;

    if (!strchr("<>()", *at))
        return 0;
    if (*at == '(' || *at == ')')
        return *at == '(' ? 1 : -1;
    while (word_end > name && at - word_end < 2 && strchr("<>=", word_end[-1]))
        word_end--;
    if ((word_end - name >= 8 && skip_prefix(word_end - 8, "operator")) ||
        (at > name && at[-1] == '-'))
        return 0;
    return *at == '<' ? 1 : -1;
}

/* Stands for all from `start` to `end`, but for the argument around `keep` if that lies there. */
static void write_elision(Writer *writer, const char *start, const char *end, const char *keep) {
    if (!keep || keep < start || keep > end) {
        write_bytes(writer, end - start > 3 ? "..." : start, (size_t)MIN(end - start, 3));
        return;
    }

    const char *from = keep, *to = keep;
    while (from > start && from[-1] != ',' && keep - from < DIFFERENCE_BYTES)
        from--;
    while (to < end && (to == keep || *to != ',') && to - keep < DIFFERENCE_BYTES)
        to++;
    write_text(writer, from == start ? "" : from[-1] == ',' ? "...," : "...");
    write_bytes(writer, from, (size_t)(to - from));
    write_text(writer, to == end ? "" : *to == ',' ? ", ..." : "...");
}

/* Writes what lies within at most `levels` brackets, and returns its length. */
static size_t write_outline(const char *name, int levels, const char *keep, ShortName *buffer) {
    Writer writer = {buffer};
    const char *hidden = NULL;
    int depth = 0;

    /* Rust's "<Type as Trait>::method" has its subject in the first brackets. */
    for (const char *at = name; *at; at++) {
        int step = at == name && *at == '<' ? 0 : bracket_step(name, at);

        depth = MAX(depth + step, 0);
        if (hidden && depth <= levels)
            write_elision(&writer, TAKE_PTR(hidden), at, keep);
        if (!hidden)
            write_bytes(&writer, at, 1);
        if (!hidden && depth > levels)
            hidden = at + 1;
    }
    write_text(&writer, hidden ? "..." : "");
    return writer.length;
}

const char *name_shorten(const char *name, const char *rival, ShortName *buffer) {
    const char *keep = rival ? name : NULL;

    if (strlen(name) <= LONG_NAME_BYTES || !strpbrk(name, "<("))
        return name;

    for (; keep && *keep && *keep == *rival; rival++)
        keep++;
    for (int levels = MOST_LEVELS; levels >= 0; levels--)
        if (write_outline(name, levels, keep, buffer) <= LONG_NAME_BYTES)
            break;
    return buffer->text;
}

Rivalry rivalry_for(const char *name) {
    return (Rivalry){name, .names_left = strlen(name) > LONG_NAME_BYTES ? MOST_RIVALS : 0};
}

bool rivalry_consider(Rivalry *rivalry, const char *other) {
    const char *name = rivalry->name;
    size_t shared = 0;

    if (rivalry->names_left == 0)
        return false;

    rivalry->names_left--;
    while (name[shared] && name[shared] == other[shared])
        shared++;
    if (name[shared] != other[shared] && shared > rivalry->shared_bytes &&
        streq(short_name(name), short_name(other))) {
        rivalry->rival = other;
        rivalry->shared_bytes = shared;
    }
    return true;
}

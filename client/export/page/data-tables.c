#include "client/export/page/data.h"
#include "client/report/short-name.h"
#include "common/text.h"

enum { MAX_ROWS = 50, MAX_STACK_FRAMES = 8, MAX_NAME_BYTES = 200 };

void add_shown_name(Document *document, json_object *parent, const char *key, const char *name) {
    ShortName buffer;
    const char *shown = strlen(name) > MAX_NAME_BYTES ? name_shorten(name, NULL, &buffer) : name;
    _cleanup_free_ char *printable = text_to_printable(shown);
    _cleanup_free_ char *cut = printable
                                   ? text_format("%.*s%s", MAX_NAME_BYTES, printable,
                                                 strlen(printable) > MAX_NAME_BYTES ? "\u2026" : "")
                                   : NULL;

    document->out_of_memory |= !cut;
    add_text(document, parent, key, cut ?: "");
}

static void add_innermost(Document *document, json_object *row, json_object *stack) {
    json_object *frames = add_value(document, row, "stack", json_object_new_array());
    size_t count = json_object_array_length(stack);

    for (size_t i = count - MIN(count, MAX_STACK_FRAMES); i < count; i++)
        add_shown_name(document, frames, NULL,
                       json_object_get_string(json_object_array_get_idx(stack, i)));
}

/* Copies what is of bounded size, and cuts the rest down to that. */
static void add_row(Document *document, json_object *rows, json_object *original) {
    json_object *row = add_value(document, rows, NULL, json_object_new_object());
    struct json_object_iter member;

    json_object_object_foreachC(original, member) {
        if (streq(member.key, "stack"))
            add_innermost(document, row, member.val);
        else if (streq(member.key, "tids"))
            add_number(document, row, "threads", json_object_array_length(member.val));
        else if (streq(member.key, "file"))
            add_shown_name(document, row, "file",
                           path_basename(json_object_get_string(member.val)));
        else if (json_object_is_type(member.val, json_type_string))
            add_shown_name(document, row, member.key, json_object_get_string(member.val));
        else if (json_object_is_type(member.val, json_type_int))
            add_value(document, row, member.key, json_object_get(member.val));
    }
}

/* The printed report leaves such rows out too. */
static bool is_of_idle_threads(const Verdict *verdict, json_object *row) {
    json_object *tid = json_object_object_get(row, "tid");
    json_object *tids = json_object_object_get(row, "tids");

    if (!tids)
        return tid && verdict_is_idle(verdict, json_object_get_int(tid));

    for (size_t i = 0; i < json_object_array_length(tids); i++)
        if (!verdict_is_idle(verdict, json_object_get_int(json_object_array_get_idx(tids, i))))
            return false;
    return true;
}

/* Each engine's rows lie together, with those that matter most in front. */
static void add_table(Document *document, json_object *tables, const char *key,
                      json_object *originals, const Verdict *verdict) {
    json_object *table = add_value(document, tables, key, json_object_new_object());
    json_object *rows = add_value(document, table, "rows", json_object_new_array());
    const char *engine = "";
    size_t of_engine = 0, left_out = 0;

    for (size_t i = 0; i < json_object_array_length(originals); i++) {
        json_object *row = json_object_array_get_idx(originals, i);
        const char *own = json_object_get_string(json_object_object_get(row, "engine")) ?: "";

        if (!streq(TAKE(engine, own), own))
            of_engine = 0;
        if (is_of_idle_threads(verdict, row))
            continue;
        if (of_engine++ < MAX_ROWS)
            add_row(document, rows, row);
        else
            left_out++;
    }
    add_number(document, table, "leftOut", left_out);
}

json_object *tables_to_json(const Report *report) {
    static const char *const keys[] = {"functions", "slowest", "waits", "longWaits"};
    _cleanup_json_ json_object *whole = report_to_json(report);
    _cleanup_json_ json_object *tables = whole ? json_object_new_object() : NULL;
    Document document = {0};

    for (size_t i = 0; tables && i < ELEMENTSOF(keys); i++)
        add_table(&document, tables, keys[i], json_object_object_get(whole, keys[i]),
                  &report->verdict);
    return document.out_of_memory ? NULL : TAKE_PTR(tables);
}

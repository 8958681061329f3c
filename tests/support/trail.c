#include "tests/support/trail.h"

enum { MAX_DEPTH = 64 };

void play(Child *target, const char *scene) {
    child_write_line(target, scene);

    const char *answer = child_read_line(target);
    cr_assert_str_eq(answer, "done");
}

static void free_calls(void *object) {
    array_clear(&((TrailCalls *)object)->all);
    free(object);
}

/* A JSON parser would take seconds over these many lines. */
static char *after(char *line, const char *key) {
    char *found = strstr(line, key);

    if (!found)
        cr_assert_fail("no %s in %s", key, line);
    return found + strlen(key);
}

const TrailCalls *calls_from(Result decoded) {
    TrailCalls *calls = at_teardown(free_calls, calloc(1, sizeof(*calls)));
    TrailCall open[MAX_DEPTH] = {0};

    calls->warnings = decoded.err;
    for (char *text = ok(decoded), *line; (line = strsep(&text, "\n"));) {
        if (strstr(line, "\"kind\":\"gap\"")) {
            calls->gaps++;
            memset(open, 0, sizeof(open));
        }
        if (!strstr(line, "\"kind\":\"call\""))
            continue;

        TrailCall call = {(pid_t)strtol(after(line, "\"tid\":"), NULL, 10),
                          strtoul(after(line, "\"depth\":"), NULL, 10), .parent = ""};
        char *name = after(line, "\"name\":\"");

        call.name = strsep(&name, "\"(");
        if (call.depth > 0 && call.depth < MAX_DEPTH && open[call.depth - 1].tid == call.tid)
            call.parent = open[call.depth - 1].name;
        if (call.depth >= MAX_DEPTH || ARRAY_PUSH(&calls->all, call) < 0)
            cr_assert_fail("cannot keep a call of %s at depth %zu", call.name, call.depth);
        open[call.depth] = call;
    }
    return calls;
}

const TrailCalls *calls_of(const char *source) {
    return calls_from(ptctl("decode", source, "--format", "events", "-o", "-"));
}

const char *outline(const TrailCalls *calls) {
    char *text;
    size_t size, depth = 0;
    FILE *out = open_memstream(&text, &size);

    ARRAY_FOREACH(call, &calls->all) {
        bool is_first = call == calls->all.items,
             same_thread = !is_first && call[-1].tid == call->tid;

        for (; depth > (same_thread ? call->depth : 0); depth--)
            fputc(')', out);
        if (!is_first)
            fputs(!same_thread ? " | " : depth == call->depth ? " " : "", out);
        for (; depth < call->depth; depth++)
            fputc('(', out);
        fputs(call->name, out);
    }
    for (; depth > 0; depth--)
        fputc(')', out);
    fclose(out);
    return at_teardown(free, text);
}

size_t count_calls(const TrailCalls *calls, const char *parent, const char *name) {
    size_t count = 0;

    ARRAY_FOREACH(call, &calls->all)
        count += streq(call->name, name) && (!parent || streq(call->parent, parent));
    return count;
}

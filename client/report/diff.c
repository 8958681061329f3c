#include "client/report/diff.h"

#include "client/report/text.h"
#include "common/text.h"

// clang-format off
static const Schema side_schema = SCHEMA(DiffSide,
    FIELD(DiffSide, self_ns, "selfNs"),
    FIELD(DiffSide, waited_ns, "waitedNs"),
    FIELD(DiffSide, total_ns, "totalNs"),
    FIELD(DiffSide, calls, "calls"),
    FIELD(DiffSide, samples, "samples"));

static const Schema row_schema = SCHEMA(DiffRow,
    FIELD(DiffRow, name, "name"),
    OBJECT_FIELD(DiffRow, before, "before", side_schema),
    OBJECT_FIELD(DiffRow, after, "after", side_schema));

static const Schema summary_schema = SCHEMA(DiffSummary,
    FIELD(DiffSummary, engine, "engine"),
    FIELD(DiffSummary, covered_ns, "coveredNs"),
    FIELD(DiffSummary, cpu_ns, "cpuNs"));

const Schema diff_schema = SCHEMA(Diff,
    OBJECT_FIELD(Diff, before, "before", summary_schema),
    OBJECT_FIELD(Diff, after, "after", summary_schema),
    FIELD(Diff, per_second, "perSecond"),
    OBJECTS_FIELD(Diff, rows, "functions", row_schema));
// clang-format on

static const EngineTotals *choose_engine(const Profile *profile, const Profile *other) {
    const EngineTotals *best = NULL;
    int best_rank = -1;

    ARRAY_FOREACH(engine, &profile->engines) {
        int rank = engine->time_quality != TIME_SAMPLED;

        ARRAY_FOREACH(theirs, &other->engines)
            rank += streq(engine->name, theirs->name) ? 2 : 0;
        if (rank > best_rank) {
            best = engine;
            best_rank = rank;
        }
    }
    return best;
}

static DiffSummary sum_up(const EngineTotals *engine) {
    return (DiffSummary){(char *)engine->name, engine->to_ns - engine->from_ns, engine->cpu_ns};
}

static uint64_t scaled(uint64_t value, double factor) {
    return (uint64_t)((double)value * factor + 0.5);
}

static int add_rows(Diff *diff, const EngineTotals *engine, bool is_after) {
    uint64_t covered_ns = engine->to_ns - engine->from_ns;
    double factor = diff->per_second && covered_ns ? (double)NS_PER_S / (double)covered_ns : 1;

    ARRAY_FOREACH(function, &engine->functions) {
        DiffRow row = {(char *)function->symbol->name};

        *(is_after ? &row.after : &row.before) = (DiffSide){
            scaled(function->self_ns, factor),  scaled(function->waited_ns, factor),
            scaled(function->total_ns, factor), scaled(function->calls, factor),
            scaled(function->samples, factor),
        };
        if (!symbol_is_off_cpu(function->symbol) && !symbol_is_unknown(function->symbol) &&
            ARRAY_PUSH(&diff->rows, row) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const DiffRow *)a)->name, ((const DiffRow *)b)->name);
}

static void add_side(DiffSide *sum, const DiffSide *more) {
    *sum = (DiffSide){sum->self_ns + more->self_ns, sum->waited_ns + more->waited_ns,
                      sum->total_ns + more->total_ns, sum->calls + more->calls,
                      sum->samples + more->samples};
}

static void merge_by_name(Diff *diff) {
    size_t kept = 0;

    ARRAY_SORT(&diff->rows, compare_names);
    ARRAY_FOREACH(row, &diff->rows) {
        if (kept == 0 || !streq(diff->rows.items[kept - 1].name, row->name)) {
            diff->rows.items[kept++] = *row;
            continue;
        }
        add_side(&diff->rows.items[kept - 1].before, &row->before);
        add_side(&diff->rows.items[kept - 1].after, &row->after);
    }
    diff->rows.count = kept;
}

/* Waits count half, so that a thread which only waits for a slowdown does not outrank it. */
static int64_t weight_of(const DiffRow *row) {
    return llabs((int64_t)(row->after.self_ns - row->before.self_ns) +
                 (int64_t)(row->after.waited_ns - row->before.waited_ns) / 2);
}

static int64_t total_change_of(const DiffRow *row) {
    return llabs((int64_t)(row->after.total_ns - row->before.total_ns));
}

static int greatest_first(const void *a, const void *b) {
    return COMPARE(weight_of(b), weight_of(a)) ?: COMPARE(total_change_of(b), total_change_of(a)) ?: compare_names(a, b);
}

int diff_make(const Profile *before, const Profile *after, bool per_second, Diff *ret,
              Error *error) {
    const EngineTotals *old = choose_engine(before, after), *new = choose_engine(after, before);

    if (!old || !new)
        return error_set(error, -ENODATA, "the %s source shows no thread running or waiting",
                         old ? "second" : "first");
    if ((old->time_quality == TIME_NONE) != (new->time_quality == TIME_NONE))
        return error_set(error, -EINVAL,
                         "only one of the sources has a clock, so their times cannot be compared");

    _cleanup_(diff_clear) Diff diff = {
        sum_up(old),
        sum_up(new),
        per_second,
        .has_calls = old->time_quality != TIME_SAMPLED && new->time_quality != TIME_SAMPLED,
        .time_quality = old->time_quality,
    };
    if (add_rows(&diff, old, false) < 0 || add_rows(&diff, new, true) < 0)
        return error_oom(error);

    merge_by_name(&diff);
    ARRAY_SORT(&diff.rows, greatest_first);
    *ret = TAKE_STRUCT(diff);
    return 0;
}

static void put_change(Screen *screen, TimeQuality quality, uint64_t before, uint64_t after,
                       bool telling) {
    Style style = !telling ? STYLE_PLAIN : after > before ? STYLE_WORSE : STYLE_BETTER;
    char text[sizeof(QuantityText) + 1] = "-";

    if (before != after)
        snprintf(text, sizeof(text), "%c%s", after > before ? '+' : '-',
                 format_time(quality, MAX(before, after) - MIN(before, after)).text);
    screen_put(screen, before == after ? STYLE_PLAIN : style, " %*s", CELL_COLUMNS - 1, text);
}

static void print_summary(Screen *screen, const char *label, const DiffSummary *side,
                          TimeQuality quality) {
    screen_put(screen, STYLE_HEADING, "%-8s", label);
    screen_wrap(screen, screen->used, STYLE_PLAIN, "%s, with %s running, by the %s engine",
                format_time(quality, side->covered_ns).text,
                format_time(quality, side->cpu_ns).text, side->engine);
    screen_end_line(screen);
}

static void print_row(Screen *screen, const Diff *diff, const DiffRow *row, bool wide) {
    put_change(screen, diff->time_quality, row->before.self_ns, row->after.self_ns, true);
    put_change(screen, diff->time_quality, row->before.waited_ns, row->after.waited_ns, true);
    put_change(screen, diff->time_quality, row->before.total_ns, row->after.total_ns, false);
    if (diff->has_calls)
        put_change(screen, TIME_NONE, row->before.calls, row->after.calls, false);
    if (wide) {
        put_time(screen, STYLE_FAINT, diff->time_quality, row->before.total_ns);
        put_time(screen, STYLE_FAINT, diff->time_quality, row->after.total_ns);
    }
    screen_put_line(screen, STYLE_PLAIN, "  %s", row->name);
}

void diff_print(const Diff *diff, size_t top, Screen *screen) {
    uint64_t shorter_ns = MIN(diff->before.covered_ns, diff->after.covered_ns);
    uint64_t longer_ns = MAX(diff->before.covered_ns, diff->after.covered_ns);
    bool wide = screen->columns >= 80;

    print_summary(screen, "Before", &diff->before, diff->time_quality);
    print_summary(screen, "After", &diff->after, diff->time_quality);
    if (diff->per_second)
        screen_say(screen, STYLE_PLAIN, "The figures are for each second that a source covers.");
    else if (longer_ns > shorter_ns + shorter_ns / 4)
        screen_say(screen, STYLE_PLAIN,
                   "Unless both hold the same work, compare them with --per-second.");

    screen_end_line(screen);
    put_heading(screen, "SELF");
    put_heading(screen, "WAITS");
    put_heading(screen, "TOTAL");
    if (diff->has_calls)
        put_heading(screen, "CALLS");
    if (wide) {
        put_heading(screen, "BEFORE");
        put_heading(screen, "AFTER");
    }
    screen_put_line(screen, STYLE_HEADING, "  FUNCTION");

    for (size_t i = 0; i < MIN(top, diff->rows.count); i++)
        print_row(screen, diff, &diff->rows.items[i], wide);
    if (diff->rows.count > top)
        screen_say(screen, STYLE_FAINT, "and %zu more; --top or --json shows them",
                   diff->rows.count - top);
}

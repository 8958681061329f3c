#include "tests/support/perfetto.h"

#include "tests/support/daemon.h"

enum { EXIT_NO_MICROMAMBA = 77, MAX_ARGUMENTS = 16 };

static const char problems_query[] =
    "select name, value from stats where value > 0 and severity != 'info' "
    "union all select 'unclosed slices', count(*) from slice where dur < 0 group by 1";

const char *perfetto_rig(void) {
    const char *directory = source_path("build/perfetto");
    Result set_up = run(source_path("tests/rigs/perfetto/set-up.sh"), directory);

    if (set_up.status == EXIT_NO_MICROMAMBA)
        cr_skip_test("%s", text_trim(set_up.err));
    ok(set_up);
    return format("%s/dist", directory);
}

json_object *perfetto_query_all(const char *path, const char *const *queries) {
    /* Optimizing all of the WebAssembly takes longer than running the little that is used. */
    const char *argv[MAX_ARGUMENTS] = {"node",
                                       "--wasm-lazy-compilation",
                                       source_path("tests/rigs/perfetto/query.js"),
                                       perfetto_rig(),
                                       path,
                                       problems_query};
    size_t count = 0;

    while (argv[count])
        count++;
    for (; *queries && count < MAX_ARGUMENTS - 1; queries++)
        argv[count++] = *queries;
    cr_assert_null(*queries, "too many queries");

    char *results = ok(run_argv(argv));
    const char *problems = strsep(&results, "\n");
    cr_assert_str_eq(problems, "[]", "Perfetto finds fault with %s: %s", path, problems);
    for (char *end = results; (end = strchr(end, '\n'));)
        *end = ',';
    return json_at(parse_json(format("{\"results\": [%s]}", results)), "/results");
}

/* Functions of one name in several images or engines are one to Perfetto. */
static int64_t sum_by_name(json_object *report, const char *name, const char *key) {
    static const char *const lists[] = {"functions", "states"};
    int64_t sum = 0;

    for (size_t i = 0; i < ELEMENTSOF(lists); i++) {
        json_object *list = json_object_object_get(report, lists[i]);

        for (size_t j = 0; j < json_object_array_length(list); j++) {
            json_object *entry = json_object_array_get_idx(list, j);

            if (streq(json_object_get_string(json_object_object_get(entry, "name")), name) ||
                !*name)
                sum += json_object_get_int64(json_object_object_get(entry, key));
        }
    }
    return sum;
}

void assert_perfetto_agrees_with_report(const char *source) {
    json_object *report = report_of(source);
    json_object *found = perfetto_query(
        ok(ptctl("decode", source, "-o", scratch("agreement.pftrace.gz"))),
        "select name, count(*) as slices, sum(dur - ifnull(inner_dur, 0)) as self from slice "
        "left join (select parent_id as id, sum(dur) as inner_dur from slice group by 1) "
        "using (id) where ifnull(category, '') not in ('gap', 'trigger', 'wakeup', 'title') group by name",
        "select count(*) as gaps from slice where category = 'gap'");
    int64_t slices = 0;

    for (size_t i = 0, count = length_at(found, "/0"); i < count; i++) {
        json_object *row = json_at(found, format("/0/%zu", i));
        const char *name = text_at(row, "/name");

        cr_assert_eq(int_at(row, "/slices"), sum_by_name(report, name, "slices"), "%s", name);
        cr_assert_eq(int_at(row, "/self"), sum_by_name(report, name, "selfNs"), "%s", name);
        slices += int_at(row, "/slices");
    }
    cr_assert_gt(slices, 0);
    cr_assert_eq(slices, sum_by_name(report, "", "slices"));
    cr_assert_eq(int_at(found, "/1/0/gaps"), int_at(report, "/gaps"));
}

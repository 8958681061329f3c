/* The stacks that are worked out for programs that do more than call and return. */
#include <inttypes.h>

#include "client/source/source.h"
#include "client/timeline/timeline.h"
#include "tests/support/perfetto.h"

SUITE(detours);

enum { ROUNDS = 1000, MAX_ARGUMENTS = 16 };

typedef struct Scene {
    const char *directory;
    const char *recording;
    json_object *report;
    json_object *marks; /* For each stack that mark() was called from, how often. */
} Scene;

/* A stack is written from the first name that begins with `root`, or whole if that is NULL. */
typedef struct MarkCounter {
    SliceSink sink;
    const char *root;
    ARRAY(const char *) stack;
    json_object *counts;
} MarkCounter;

static void count_mark(MarkCounter *counter) {
    char text[1024] = "";
    size_t length = 0;

    ARRAY_FOREACH(name, &counter->stack)
        if (length < sizeof(text) &&
            (length > 0 || !counter->root || skip_prefix(*name, counter->root)))
            length += (size_t)snprintf(text + length, sizeof(text) - length, "%s%s",
                                       length > 0 ? " " : "", *name);

    int count = json_object_get_int(json_object_object_get(counter->counts, text));
    json_object_object_add(counter->counts, text, json_object_new_int(count + 1));
}

static int count_marks(SliceSink *sink, const SliceEvent *slices, size_t count, Error *error) {
    MarkCounter *counter = CONTAINER_OF(sink, MarkCounter, sink);

    for (const SliceEvent *slice = slices; slice < slices + count; slice++) {
        counter->stack.count -= slice->kind == SLICE_END;
        if (slice->kind != SLICE_BEGIN)
            continue;

        const char *name = slice->symbol->name;
        if (slice->evidence == SEEN_CALL && (streq(name, "mark") || streq(name, "main.mark")))
            count_mark(counter);
        if (ARRAY_PUSH(&counter->stack, name) < 0)
            return error_oom(error);
    }
    return 0;
}

static int accept_track(_unused_ SliceSink *sink, _unused_ const Track *track,
                        _unused_ Error *error) {
    return 0;
}

static int accept_end(_unused_ SliceSink *sink, _unused_ Error *error) {
    return 0;
}

/* Exports name the frames that were inferred only in Perfetto's format, which is slow to load. */
static json_object *find_marks(const char *recording, const char *root) {
    MarkCounter counter = {{accept_track, count_marks, accept_end}, root, {0}, parse_json("{}")};
    DecodeOptions options = {0};
    Trace *trace;
    Error error;

    cr_assert_eq(source_open(recording, &options, &trace, &error), 0, "%s", error.text);
    cr_assert_eq(timeline_write(trace, &counter.sink, &error), 0, "%s", error.text);
    array_clear(&counter.stack);
    trace_free(trace);
    return counter.counts;
}

static Scene play_argv(const char *root, const char *const *arguments) {
    static unsigned count;
    Scene scene = {.directory = scratch(format("scene-%u", count++))};
    const char *argv[MAX_ARGUMENTS] = {build_path("tests/rigs/ptgen/ptgen"), "-o", scene.directory};

    for (size_t i = 0; arguments[i]; i++)
        argv[3 + i] = arguments[i];
    ok(run_argv(argv));

    scene.recording = format("%s/recording", scene.directory);
    scene.report = parse_json(ok(ptctl("report", "--json", scene.recording)));
    scene.marks = find_marks(scene.recording, root);
    cr_assert_eq(int_at(scene.report, "/gaps"), 0);
    return scene;
}

#define play(root, ...) play_argv(root, ARGV(__VA_ARGS__))

typedef struct Mark {
    const char *stack;
    int count;
} Mark;

static void assert_marks_are(const Scene *scene, const Mark *marks, size_t count) {
    const char *found = json_object_to_json_string_ext(scene->marks, JSON_C_TO_STRING_PRETTY);

    for (const Mark *mark = marks; mark < marks + count; mark++)
        cr_assert_eq(json_object_get_int(json_object_object_get(scene->marks, mark->stack)),
                     mark->count, "expected \"%s\" %d times in %.3000s", mark->stack, mark->count,
                     found);
    cr_assert_eq((size_t)json_object_object_length(scene->marks), count, "%.3000s", found);
}

#define assert_marks(scene, ...) \
    assert_marks_are(scene, (Mark[]){__VA_ARGS__}, ELEMENTSOF(((Mark[]){__VA_ARGS__})))

/* The dynamic linker goes about 15 deep; a frame left over in each round would make it 1,000. */
static void assert_shallow(const Scene *scene) {
    json_object *threads = json_at(scene->report, "/threads");

    for (size_t i = 0; i < json_object_array_length(threads); i++) {
        int64_t depth = int_at(json_object_array_get_idx(threads, i), "/maxDepth");

        cr_assert_lt(depth, 50, "a depth of %" PRId64, depth);
    }
}

static int64_t calls_of(const Scene *scene, const char *name) {
    json_object *function = json_find(json_at(scene->report, "/functions"), "name", name);

    return function ? int_at(function, "/calls") : 0;
}

static size_t count_lines(char *text, const char *part) {
    size_t count = 0;

    for (const char *line; (line = strsep(&text, "\n"));)
        count += strstr(line, part) != NULL;
    return count;
}

static size_t count_true_calls(const Scene *scene) {
    char *text = read_text(format("%s/0.truth", scene->directory));
    size_t count = 0;

    for (const char *line; (line = strsep(&text, "\n"));)
        count += skip_prefix(line, "call ") != NULL;
    return count;
}

static size_t count_events(const Scene *scene, const char *part) {
    return count_lines(ok(ptctl("decode", scene->recording, "--format", "events")), part);
}

Test(detours, longjmp_closes_the_frames_that_it_abandons) {
    Scene scene = play("longjmps", "--interrupts=500", program("detours"), "longjmps");

    assert_marks(&scene, {"longjmps first second third", ROUNDS}, {"longjmps", ROUNDS});
    assert_shallow(&scene);
    cr_assert_eq(calls_of(&scene, "longjmps"), 1);
    cr_assert_eq(count_events(&scene, "\"name\":\"longjmps\""), 1 + ROUNDS + 1);
}

Test(detours, longjmp_finds_its_level_of_a_recursion) {
    Scene scene = play("recursion", program("detours"), "recursion");

    assert_marks(&scene, {"recursion descend descend", ROUNDS});
    assert_shallow(&scene);
}

Test(detours, throw_and_rethrow) {
    Scene scene = play("main", "--timing=none", program("detours-c++"));

    assert_marks(&scene, {"main first second", ROUNDS}, {"main first", ROUNDS}, {"main", ROUNDS});
    assert_shallow(&scene);
}

Test(detours, throw_finds_its_level_of_a_recursion) {
    Scene scene = play("main", "--timing=none", program("detours-c++"), "recursion");

    assert_marks(&scene, {"main descend descend", ROUNDS / 10});
    assert_shallow(&scene);
}

Test(detours, throws_that_fit_any_level_of_a_recursion_do_not_pile_up) {
    Scene scene = play("main", "--timing=none", program("detours-c++"), "recursion", "loop");

    cr_assert_eq(calls_of(&scene, "mark"), ROUNDS / 10);
    cr_assert_lt(int_at(scene.report, "/threads/0/maxDepth"), 80);
}

Test(detours, mutual_tail_calls_share_a_frame) {
    Scene scene = play("tail_calls", program("detours"), "tail_calls");

    assert_marks(&scene, {"tail_calls even", ROUNDS});
    cr_assert_eq(calls_of(&scene, "odd"), ROUNDS - 1);
}

Test(detours, stubs_give_way_to_the_callee) {
    static const char *const builds[] = {"detours", "detours-now", "detours-no-plt",
                                         "detours-retpoline"};

    for (size_t i = 0; i < ELEMENTSOF(builds); i++) {
        Scene scene = play("stubs", program(builds[i]), "stubs");

        assert_marks(&scene, {"stubs chosen", 2 * ROUNDS});
        assert_shallow(&scene);
        cr_assert_eq(calls_of(&scene, "getppid"), ROUNDS, "%s", builds[i]);
        cr_assert_eq(calls_of(&scene, "chosen"), 2L * ROUNDS, "%s", builds[i]);
        cr_assert_eq(count_events(&scene, "\"kind\":\"call\""), count_true_calls(&scene));
    }
}

Test(detours, a_cold_part_is_its_function) {
    Scene scene = play("cold_parts", program("detours"), "cold_parts");

    assert_contains(ok(run("nm", program("detours"))), "split.cold");
    assert_marks(&scene, {"cold_parts split", ROUNDS}, {"cold_parts split rarely", 2 * ROUNDS},
                 {"cold_parts split split", ROUNDS}, {"cold_parts split split rarely", 2 * ROUNDS},
                 {"cold_parts split split split", ROUNDS});
    cr_assert_eq(calls_of(&scene, "split"), 3L * ROUNDS);
    cr_assert_eq(calls_of(&scene, "split.cold"), 0);
}

Test(detours, each_context_has_its_own_stack) {
    Scene scene = play(NULL, "--interrupts=500", program("detours"), "coroutines");
    int in_main = 0;

    json_object_object_foreach(scene.marks, stack, count) {
        if (strstr(stack, " main coroutines"))
            in_main = json_object_get_int(count);
    }
    cr_assert_eq(in_main, ROUNDS, "%s", json_object_to_json_string(scene.marks));
    cr_assert_eq(int_at(scene.marks, "/ping ping_step"), ROUNDS);
    cr_assert_eq(int_at(scene.marks, "/pong pong_step"), ROUNDS);
    assert_shallow(&scene);
    assert_perfetto_agrees_with_report(scene.recording);
}

Test(detours, each_goroutine_has_its_own_stack) {
    /* ptgen cannot follow a signal handler that changes where its thread goes on. */
    setenv("GODEBUG", "asyncpreemptoff=1", true);
    setenv("GOMAXPROCS", "1", true);

    Scene scene = play("main.", program("detours-go"));
    const char *grown = "main.ping";

    for (int level = 0; level <= 20; level++)
        grown = format("%s main.grow", grown);
    assert_marks(&scene, {format("main.main.func1 %s", grown), 1},
                 {"main.main.func1 main.ping main.serve", ROUNDS},
                 {"main.main.func2 main.pong main.answer", ROUNDS});
    assert_shallow(&scene);
}

Test(detours, a_handler_nests_even_in_itself) {
    Scene scene = play("traps", "--interrupts=500", program("detours"), "traps");

    assert_marks(&scene, {"traps trap handler", ROUNDS}, {"traps trap", ROUNDS},
                 {"traps handler handler", ROUNDS}, {"traps handler", ROUNDS});
    assert_shallow(&scene);
}

Test(detours, siglongjmp_leaves_the_handler_of_a_fault) {
    Scene scene = play("faults", program("detours"), "faults");

    assert_marks(&scene, {"faults fault handler", ROUNDS}, {"faults", ROUNDS});
    assert_shallow(&scene);
}

Test(detours, a_ring_that_starts_deep_down_gets_its_outer_frames) {
    Scene scene = play(NULL, "--ring=20K", "--psb-period=0", program("detours"), "deep");
    const char *path = scratch("deep.pftrace.gz");

    cr_assert_eq(json_object_object_length(scene.marks), 1);
    cr_assert_gt(int_at(scene.marks, "/main deep catcher bottom"), ROUNDS);
    cr_assert_eq(calls_of(&scene, "deep"), 0);

    ok(ptctl("decode", scene.recording, "-o", path));
    json_object *rows = perfetto_query(path, "select category from slice where name = 'deep'");
    cr_assert_str_eq(text_at(rows, "/0/0/category"), "inferred");
}

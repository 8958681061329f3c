/* The flame chart and folded stacks, from scripted and generated slices. */
#include "client/decode/trail/camtrail-decoder.h"
#include "client/export/chart.h"
#include "client/export/export.h"
#include "client/timeline/timeline.h"
#include "tests/support/browser.h"
#include "tests/unit/flow-script.h"

SUITE(pictures);

static const char *export_with(ExporterNew *exporter_new, void (*play)(SliceSink *sink)) {
    _cleanup_(output_clear) Output output = OUTPUT_INIT;
    _cleanup_(slice_sink_freep) SliceSink *sink = NULL;
    const char *path = scratch("exported.svg");
    Error error;

    cr_assert_eq(output_open(&output, path, PACKING_NONE, &error), 0);
    cr_assert_eq(exporter_new(script_trace(), &output, &sink), 0);
    play(sink);
    cr_assert_eq(sink->finish(sink, &error), 0);
    cr_assert_eq(output_commit(&output, &error), 0);
    return path;
}

static void play_incident(SliceSink *sink) {
    script_play("sample:main/f sample:main/f wait:main/g/[blocked] sample:main",
                script_track(TIME_SAMPLED), HOLD_ALL, sink);
    script_play(
        "resume:main call:<script>a&b;\x1b\xff\xef\xbf\xbf</script>@7 return:main@7 gap:overflow resume:main "
        "call:a_name_that_is_far_too_long_for_its_box@8 return:main@8",
        script_track(TIME_MEASURED), HOLD_ALL, sink);
}

Test(pictures, a_browser_shows_names_as_text_with_the_trigger_and_the_gap_in_place) {
    script_trace()->manifest.trigger =
        (ManifestTrigger){TRIGGER_SLOW, SCRIPT_TID, 30, .start_ns = 20};
    cr_assert_eq(text_assign(&script_trace()->manifest.reason, "<b>slow</b>"), 0);

    json_object *seen = browse(
        "svg", "dark", format("file://%s", export_with(svg_exporter_new, play_incident)),
        "document.readyState == 'complete' && location.protocol == 'file:' && (() => {"
        "const all = selector => [...document.querySelectorAll(selector)];"
        "const box = start => all('g').find(g => g.textContent.startsWith(start)).children[1].getBBox();"
        "const right = element => element.getBBox().x + element.getBBox().width;"
        "return {strays: all('parsererror, script, b').length,"
        " titles: all('title').map(title => title.textContent).join('|'),"
        " texts: all('text').map(text => text.textContent).join('|'),"
        " overflows: all('g:not(#trigger) text').filter(text => right(text) > right(text.previousSibling)).length,"
        " page: getComputedStyle(all('.page')[0]).fill,"
        " trigger: Math.round(box('trigger').x + 1 - box('<script>').x),"
        " gap: Math.round(100 * (box('gap').x - box('main').x) / (box('gap').width + 0.5))}})()",
        NULL);

    cr_assert_eq(int_at(seen, "/strays"), 0);
    cr_assert_eq(int_at(seen, "/overflows"), 0);
    cr_assert_eq(int_at(seen, "/trigger"), 0);
    cr_assert_eq(int_at(seen, "/gap"), 300);
    cr_assert_str_eq(text_at(seen, "/page"), "rgb(13, 17, 23)");
    assert_contains(text_at(seen, "/titles"),
                    "|<script>a&b;\\x1b\\xff\uFFFD</script>\n10 ns, from 10 ns|");
    assert_contains(text_at(seen, "/titles"), "|gap: overflow\n");
    assert_contains(text_at(seen, "/titles"), "(sampled)");
    assert_contains(text_at(seen, "/texts"), "<b>slow</b>");
    assert_contains(text_at(seen, "/texts"), "times estimated from samples");
}

enum { CROWD = 100, DEPTH = CHART_MAX_ROWS + 6, TOWERS = 200 };

/* The first thread is the idlest. No two neighbours have one name, or are too short to draw. */
static void play_crowd(SliceSink *sink) {
    static ManifestThread infos[CROWD];
    static TraceThread threads[CROWD];
    const Symbol *names[2] = {symbol_pool_intern(script_trace()->symbols, SYMBOL_FUNCTION, "even"),
                              symbol_pool_intern(script_trace()->symbols, SYMBOL_FUNCTION, "odd")};
    Error error;

    for (int i = 0; i < CROWD; i++) {
        infos[i] = (ManifestThread){i + 1, "crowd"};
        threads[i] = (TraceThread){SCRIPT_PID, &infos[i]};
        cr_assert_eq(sink->begin_track(sink, &(Track){&threads[i], "pt"}, &error), 0);

        for (uint64_t tower = 0; tower < TOWERS; tower++) {
            SliceEvent events[2 * DEPTH];

            for (uint32_t depth = 0; depth < DEPTH; depth++) {
                SliceEvent event = {1000 * tower, .symbol = names[tower % 2], depth, SLICE_BEGIN};

                events[depth] = event;
                event.time_ns += 900 + (uint64_t)i;
                event.kind = SLICE_END;
                events[2 * DEPTH - 1 - depth] = event;
            }
            cr_assert_eq(sink->write(sink, events, ELEMENTSOF(events), &error), 0);
        }
    }
}

Test(pictures, a_crowd_of_deep_threads_stays_within_the_limits_and_keeps_the_trigger) {
    script_trace()->manifest.trigger = (ManifestTrigger){TRIGGER_CALL, 1, 500};

    const char *text = read_text(export_with(svg_exporter_new, play_crowd));
    size_t boxes = 0;

    for (const char *at = text; (at = memmem(at, strnlen(at, 4096), "<g>", 3)); at++)
        boxes++;
    cr_assert_geq(boxes, CHART_MAX_LANES * CHART_MAX_ROWS);
    cr_assert_leq(boxes, CHART_MAX_BOXES);
    cr_assert_lt(strlen(text), MIB);
    assert_contains(text, "crowd 1<");
    assert_contains(text, "crowd 100<");
    assert_lacks(text, "crowd 2<");
    assert_contains(text, format("idler lanes left out: %d", CROWD - CHART_MAX_LANES));
    assert_contains(text, "the outer 64 levels only");
}

static void play_gaps(SliceSink *sink) {
    script_play("resume:main call:a;b\x1b@7 return:main@7 unseen:missing resume:main gap:lost",
                script_track(TIME_MEASURED), HOLD_ALL, sink);
}

Test(pictures, folded_names_cannot_break_a_line_and_a_gap_is_nobodys_self_time) {
    cr_assert_str_eq(read_text(export_with(folded_exporter_new, play_gaps)),
                     "main 30\nmain;a:b\\x1b 10\nmain;[gap] 10\n");
}

Test(pictures, folded_stacks_are_of_one_engine) {
    Trace *trace = script_trace();
    _cleanup_(slice_sink_freep) SliceSink *sink = NULL;
    _cleanup_(array_clear) Tracks tracks = {0};
    Bytes byte = {(const uint8_t *)"", 1};

    cr_assert_eq(thread_add_stream(trace->threads.items, SAMPLES_FILE, byte), 0);
    cr_assert_eq(thread_add_stream(trace->threads.items, CAMTRAIL_RECORDS, byte), 0);
    cr_assert_eq(folded_exporter_new(trace, NULL, &sink), 0);
    cr_assert_eq(timeline_list_tracks(trace, &tracks), 0);
    cr_assert_eq(tracks.count, 1);
    assert_contains(trace->warnings.items[0],
                    format("of the %s engine alone", tracks.items[0].engine));
}

/* --thread, --from, --to and --min-duration, and the progress of a long decode. */
#include <fcntl.h>
#include <inttypes.h>

#include "tests/support/daemon.h"
#include "tests/support/perfetto.h"
#include "tests/system/camtrail-file.h"

SUITE(selection);

#define report(...) parse_json(ok(ptctl("report", "--json", __VA_ARGS__)))
#define events(...) ok(ptctl("decode", "--format=events", __VA_ARGS__))

#define record_threads(...)                                                              \
    ({                                                                                   \
        ok(run(build_path("tests/rigs/ptgen/ptgen"), "-o", scratch("made"), __VA_ARGS__, \
               program("branches"), "threads"));                                         \
        scratch("made/recording");                                                       \
    })

static const char *ns(const char *before, int64_t value, const char *after) {
    return format("%s%" PRId64 "%s", before, value, after);
}

/* The lines whose number after `key` lies in a range. */
static const char *lines_with(const char *text, const char *key, int64_t least, int64_t most) {
    char *kept = format("%s\n", text), *end = kept, *rest = format("%s", text);

    for (const char *line; (line = strsep(&rest, "\n"));) {
        int64_t value = strtoll(strstr(line, key) + strlen(key), NULL, 10);

        if (value >= least && value <= most)
            end += sprintf(end, "%s\n", line);
    }
    cr_assert(end > kept);
    end[-1] = '\0';
    return kept;
}

Test(selection, one_slow_call_is_found_among_millions_of_short_ones) {
    const char *path = camtrail_write_busy(2000000), *out = scratch("out");

    ok(ptctl("decode", path, "--min-duration", "1ms", "-o", out));
    cr_assert_lt(read_file(out).size, KIB);

    json_object *found = report(path, "--min-duration", "1ms");
    cr_assert_eq(length_at(found, "/functions"), 2);
    cr_assert_eq(int_at(function_in(found, "slow"), "/totalNs"), SLOW_CALL_NS);

    /* It begins 100.0001 ms in. Ten calls before it and ten after are all that is left here. */
    found = report(path, "--from", "99.9991ms", "--to", "105.001ms");
    cr_assert_eq(int_at(function_in(found, "quick"), "/calls"), 20);
    cr_assert_eq(int_at(function_in(found, "slow"), "/calls"), 1);
}

/* The limit leaves the mapped input out. The slices alone would take 122 MiB. */
Test(selection, memory_does_not_grow_with_the_trace) {
#ifdef __SANITIZE_ADDRESS__
    cr_skip_test("ASan cannot start under a limit on memory");
#endif
    const char *path = camtrail_write_busy(2000000);

    assert_contains(ok(run("prlimit", "--data=16000000", product("ptctl"), "report", path)),
                    "quick");
    assert_contains(ok(run("prlimit", "--data=16000000", product("ptctl"), "report", path,
                           "--min-duration=200ms", "--from=-1ms")),
                    "main");
}

Test(selection, too_little_memory_to_hold_slices_back_changes_no_result) {
#ifdef __SANITIZE_ADDRESS__
    cr_skip_test("ASan cannot start under a limit on memory");
#endif
    const char *recording = scratch("made/recording");

    ok(run(build_path("tests/rigs/ptgen/ptgen"), "-o", scratch("made"), "--ring=20K",
           "--psb-period=0", program("known-calls")));
    const char *expected = ok(ptctl("decode", recording, "--format=events"));
    const char *found = ok(run("prlimit", "--data=60000000", product("ptctl"), "decode", recording,
                               "--format=events", "--jobs=1"));

    assert_contains(found, "\"call\"");
    cr_assert(streq(found, expected));
}

Test(selection, a_call_is_judged_by_its_whole_length_and_shown_as_clipped) {
    const char *file = ok(ptctl("decode", camtrail_write_busy(1000), "--from=1ms", "--to=1.5ms",
                                "--min-duration=1ms", "-o", scratch("out")));
    json_object *found = perfetto_query(
        file, "select name, dur, extract_arg(arg_set_id, 'debug.start') as start, "
              "extract_arg(arg_set_id, 'debug.end') as stop from slice order by depth");

    cr_assert_eq(length_at(found, "/0"), 2);
    cr_assert_str_eq(text_at(found, "/0/1/name"), "slow");
    cr_assert_eq(int_at(found, "/0/1/dur"), 500 * NS_PER_US);
    cr_assert_str_eq(text_at(found, "/0/1/start"), "clipped by --from");
    cr_assert_str_eq(text_at(found, "/0/1/stop"), "clipped by --to");
}

Test(selection, every_way_to_say_a_time_keeps_just_the_events_between) {
    const char *recording = record_threads("--ring=24K", "--psb-period=0");
    json_object *whole = report(recording);
    int64_t start = int_at(whole, "/engines/0/fromNs"), end = int_at(whole, "/engines/0/toNs");
    int64_t from = start + (end - start) / 4, to = end - (end - start) / 8;
    const char *expected = lines_with(events(recording), "\"ts\":", from, to);
    const char *spellings[][2] = {
        {ns("@", from, ""), ns("@", to, " ns")},
        {ns("", from - start, "ns"), ns(" +", to - start, " NS ")},
        {ns("-", end - from, "ns"), ns("\u2212", end - to, "ns")},
    };

    for (size_t i = 0; i < ELEMENTSOF(spellings); i++)
        cr_assert(
            streq(events(recording, "--from", spellings[i][0], "--to", spellings[i][1]), expected),
            "from %s to %s", spellings[i][0], spellings[i][1]);
}

Test(selection, samples_are_cut_from_either_end) {
    const char *recording = source_path("tests/recordings/version-1");
    json_object *whole = report(recording), *part = report(recording, "--from=1ms", "--to=-2ms");

    cr_assert_eq(int_at(part, "/engines/0/fromNs"), int_at(whole, "/engines/0/fromNs") + NS_PER_MS);
    cr_assert_eq(int_at(part, "/engines/0/toNs"), int_at(whole, "/engines/0/toNs") - 2 * NS_PER_MS);
}

Test(selection, threads_are_named_in_a_list_or_one_by_one) {
    const char *recording = record_threads("--timing=cyc"), *all = events(recording);
    json_object *whole = report(recording);
    const char *second = ns("", int_at(whole, "/threads/1/tid"), "");
    const char *third = ns("", int_at(whole, "/threads/2/tid"), "");
    const char *expected = lines_with(all, "\"tid\":", int_at(whole, "/threads/1/tid"), INT32_MAX);

    cr_assert(streq(events(recording, "--thread", format("%s, %s,", third, second)), expected));
    cr_assert(streq(events(recording, "--thread", second, "--thread", third), expected));
    cr_assert_eq(length_at(report(recording, "--thread", third), "/threads"), 1);

    Result refused = ptctl("decode", recording, "--thread", "0", "-o", scratch("out"));
    assert_refused(refused, 1, format("%s (branches), %s (branches)", second, third));
    cr_assert_neq(access(scratch("out"), F_OK), 0);
}

Test(selection, what_makes_no_sense_is_refused_with_the_reason) {
    const char *path = camtrail_write_busy(10);

    assert_refused(ptctl("report", path, "--from", "5000000000100"), 2, "@422896530300");
    assert_refused(ptctl("report", path, "--to", "--2ms"), 2, "is not a time");
    assert_refused(ptctl("report", path, "--thread", "1,-2"), 2, "'-2' is not a thread's id");
    assert_refused(ptctl("report", path, "--thread", ","), 2, "empty");
    assert_refused(ptctl("report", path, "--from", "2ms", "--to", "1ms"), 1, "lies after --to");
    assert_contains(ptctl("report", path, "--from", "1h").err, "a timeline that lasts 5.00 ms");
}

Test(selection, without_a_clock_only_the_numbers_of_events_can_cut) {
    const char *recording = record_threads("--timing=none");

    assert_refused(ptctl("report", recording, "--min-duration=1us"), 1, "no clock");
    assert_refused(ptctl("report", recording, "--from=1us"), 1, "no clock");
    cr_assert_str_eq(events(recording, "--from=@10", "--to=@20"),
                     lines_with(events(recording), "\"ts\":", 10, 20));
}

/* Runs a line of bash in which "$0" is ptctl and "$1" a source, with stderr on a terminal. */
static const char *on_terminal(const char *line, const char *source) {
    _cleanup_close_ int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    cr_assert(master >= 0 && grantpt(master) == 0 && unlockpt(master) == 0);

    Child *child = child_start(ARGV("bash", "-c", format("exec 2>%s; %s", ptsname(master), line),
                                    product("ptctl"), source));
    const char *shown = "";
    char chunk[4096];

    for (ssize_t size; (size = read(master, chunk, sizeof(chunk))) > 0;)
        shown = format("%s%.*s", shown, (int)size, chunk);
    ok(child_finish(child));
    return shown;
}

Test(selection, progress_shows_on_a_terminal_and_is_wiped_at_the_end) {
    const char *path = camtrail_write_busy(4 * MIB / sizeof(CamtrailRecord) - 2);
    const char *shown = on_terminal("\"$0\" report \"$1\" --to -1ms", path);
    const char *blanks = format("\r%*s\r", (int)strlen(" 99% of 4 MiB: decoding"), "");

    assert_contains(shown, "\r 50% of 4 MiB: looking for the end\r");
    assert_contains(shown, "\r 50% of 4 MiB: decoding\r");
    assert_lacks(shown, "\n");
    cr_assert_str_eq(shown + strlen(shown) - strlen(blanks), blanks);

    cr_assert_str_eq(ptctl("report", path).err, "");
    assert_lacks(on_terminal("\"$0\" decode \"$1\" --format events --to 1us >&2", path), "%");
    cr_assert_str_eq(on_terminal("\"$0\" report \"$1\"", camtrail_write_busy(1000)), "");
}

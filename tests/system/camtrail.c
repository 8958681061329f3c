/* ptctl on camtrail's files. */
#include <sys/stat.h>

#include "tests/support/daemon.h"
#include "tests/support/perfetto.h"
#include "tests/system/camtrail-file.h"

SUITE(camtrail);

enum { MAIN = FIRST_ATOM, PARSE, LEX, EMIT };

/* The low half of the stack pointer wraps between `parse` and `lex`. */
static const char *write_compiler(void) {
    static const CamtrailRecord records[] = {
        {MAIN, 0x40, BUSY_START_NS},
        {PARSE, 0x10, BUSY_START_NS + 100},
        {LEX, 0xffffffe0, BUSY_START_NS + 200},
        {LEX, 0xffffffe0, BUSY_START_NS + 300},
        {EMIT, 0x10, BUSY_START_NS + 700},
        {LEX, 0xffffffe0, BUSY_START_NS + 900},
    };

    return camtrail_write(records, ELEMENTSOF(records), ARGV("main", "parse", "lex", "emit \"x\""));
}

/* Each event as KIND:NAME/DEPTH. */
static const char *outline(Result decoded) {
    json_object *lines = parse_json_lines(ok(decoded));
    const char *text = "";

    for (size_t i = 0; i < json_object_array_length(lines); i++) {
        json_object *line = json_object_array_get_idx(lines, i);

        text = format("%s %s:%s/%d", text, text_at(line, "/kind"), text_at(line, "/name"),
                      (int)int_at(line, "/depth"));
    }
    return text + (*text == ' ');
}

static Result decode(const char *path) {
    return ptctl("decode", path, "--format", "events");
}

Test(camtrail, its_tracks_are_selected_by_the_name_that_they_have) {
    const char *path = write_compiler();

    cr_assert_str_eq(outline(ptctl("decode", path, "--format", "events", "--engine", "camtrail")),
                     outline(decode(path)));
    assert_refused(ptctl("report", path, "--engine", "trail"), 1, "nothing from an engine");
}

Test(camtrail, calls_nest_by_stack_pointer_and_no_return_is_claimed) {
    const char *path = write_compiler();
    Result decoded = decode(path);

    cr_assert_str_eq(decoded.err, "");
    assert_contains(decoded.out, "{\"ts\":5000000000100,");
    assert_contains(decoded.out, "\"timing\":\"entries\"");
    cr_assert_str_eq(outline(decoded), "call:main/0 call:parse/1 call:lex/2 call:lex/2 "
                                       "call:emit \"x\"/1 call:lex/2");
    cr_assert_eq(int_at(function_in(report_of(path), "parse"), "/totalNs"), 600);
    assert_contains(ok(ptctl("report", path)), "the ends of calls are inferred");
}

Test(camtrail, perfetto_shows_every_end_as_not_seen) {
    json_object *found =
        perfetto_query(ok(ptctl("decode", write_compiler(), "-o", scratch("out"))),
                       "select count(*) as n from slice where category = 'entries' and "
                       "extract_arg(arg_set_id, 'debug.end') like 'not seen%'");

    cr_assert_eq(int_at(found, "/0/0/n"), 6);
}

Test(camtrail, a_cut_file_keeps_its_whole_records) {
    const char *path = write_compiler();

    cr_assert_eq(truncate(path, 2 * sizeof(CamtrailRecord) + 5), 0);
    Result decoded = decode(path);
    assert_contains(decoded.err, "cut short");
    cr_assert_str_eq(outline(decoded), "call:main/0 call:parse/1");
}

Test(camtrail, names_are_saved_from_a_damaged_index_and_numbers_stand_in_for_the_rest) {
    const char *path = write_compiler(), *index_path = format("%s.idx", path);
    Bytes index = read_file(index_path);

    memset((uint8_t *)index.data, 0xff, sizeof(uint32_t));
    write_file(index_path, index.data, index.size - 1);
    Result decoded = decode(path);
    assert_contains(decoded.err, "the .idx file is cut short or damaged");
    cr_assert_str_eq(outline(decoded), "call:atom 1024/0 call:parse/1 call:lex/2 call:lex/2 "
                                       "call:atom 1027/1 call:lex/2");

    cr_assert_eq(unlink(index_path), 0);
    decoded = decode(path);
    assert_contains(decoded.err, "trail.idx is missing");
    assert_contains(outline(decoded), "call:atom 1025/1");
}

Test(camtrail, a_link_finds_the_index_beside_its_target) {
    cr_assert_eq(symlink(write_compiler(), scratch("link")), 0);
    assert_contains(outline(decode(scratch("link"))), "call:parse/1");
}

Test(camtrail, damage_costs_only_the_records_that_it_hits) {
    const char *path = camtrail_write_busy(5000);
    Bytes file = read_file(path);
    CamtrailRecord *records = (CamtrailRecord *)file.data;
    unsigned short seed[3] = {1, 2, 3};

    memset(records, 0, 10 * sizeof(*records));
    records[500].time_ns |= UINT64_C(1) << 50;
    records[600].time_ns -= NS_PER_S;
    for (uint8_t *byte = (uint8_t *)&records[1000]; byte < (uint8_t *)&records[2000]; byte++)
        *byte = (uint8_t)nrand48(seed);
    write_file(path, file.data, file.size);

    Result result = ptctl("report", path, "--json");
    json_object *report = parse_json(ok(result));
    assert_contains(result.err, "damaged or out of order: 1012");
    cr_assert_eq(int_at(report, "/gaps"), 4);
    cr_assert_eq(int_at(function_in(report, "quick"), "/calls"), 5001 - 1012);
    cr_assert_eq(int_at(function_in(report, "slow"), "/totalNs"), SLOW_CALL_NS);
}

Test(camtrail, other_files_are_refused_even_with_an_index_beside_them) {
    const char *path = write_compiler();
    const Bytes others[] = {read_file(source_path("README.md")),
                            read_file(program("nesting")),
                            {(const uint8_t[64]){0}, 64},
                            {(const uint8_t *)"", 0}};

    assert_refused(decode(format("%s.idx", path)), 1, "not a recording");
    for (size_t i = 0; i < ELEMENTSOF(others); i++) {
        write_file(path, others[i].data, others[i].size);
        assert_refused(decode(path), 1, "not a recording");
    }
}

Test(camtrail, a_fifo_in_place_of_the_index_is_not_opened) {
    const char *path = write_compiler(), *index_path = format("%s.idx", path);

    cr_assert_eq(unlink(index_path), 0);
    cr_assert_eq(mkfifo(index_path, 0600), 0);
    assert_contains(decode(path).err, "trail.idx is not a regular file");
}

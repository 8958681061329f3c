#include "common/quantity.h"

#include "tests/support/support.h"

SUITE(quantity);

typedef int Parser(const char *text, uint64_t *ret, Error *error);

static uint64_t parsed(Parser *parse, const char *text) {
    uint64_t value = 0;
    Error error;

    cr_assert_eq(parse(text, &value, &error), 0, "%s", error.text);
    return value;
}

static void assert_all_refused(Parser *parse, const char *const *texts) {
    for (; *texts; texts++) {
        uint64_t value;
        Error error;

        cr_assert_lt(parse(*texts, &value, &error), 0, "took '%s'", *texts);
        assert_contains(error.text, *texts);
    }
}

Test(quantity, sizes_as_people_type_them) {
    for (const char *const *text = ARGV("4M", "4m", "4MiB", "4 MB", " 4096k ", "4194304"); *text;
         text++)
        cr_assert_eq(parsed(parse_size, *text), 4 * MIB, "%s", *text);
    cr_assert_eq(parsed(parse_size, "1.5K"), 1536);
    assert_all_refused(parse_size, ARGV("", "M", "-1", "4X", "4 M B", "1,5M", "99999999999T"));
}

Test(quantity, durations_are_exact_and_need_a_unit) {
    cr_assert_eq(parsed(parse_duration, "0.1s"), 100 * NS_PER_MS);
    cr_assert_eq(parsed(parse_duration, "500us"), 500 * NS_PER_US);
    cr_assert_eq(parsed(parse_duration, "5 MIN"), 300 * NS_PER_S);
    cr_assert_eq(parsed(parse_duration, "0"), 0);
    cr_assert_eq(parsed(parse_duration, "1m30s"), 90 * NS_PER_S);
    cr_assert_eq(parsed(parse_duration, "1 h 0.5 min"), 3630 * NS_PER_S);
    assert_all_refused(parse_duration, ARGV("", "1m30", "0 5s", "1 000ms", "99999d 99999d"));
    assert_all_refused(parse_duration, ARGV("5", "s", "1e3s", "1.2.3s", "999999999d"));
}

Test(quantity, percentages_as_people_type_them) {
    uint32_t value;
    Error error;

    for (const char *const *text = ARGV("2.5%", "2.5 %", " 2.5", "2.50 percent"); *text; text++) {
        cr_assert_eq(parse_percentage(*text, &value, &error), 0, "%s", error.text);
        cr_assert_eq(value, 2500);
    }
    for (const char *const *text = ARGV("", "%", "0%", "101%", "-5%", "5ms"); *text; text++) {
        cr_assert_lt(parse_percentage(*text, &value, &error), 0, "took '%s'", *text);
        assert_contains(error.text, "is not a percentage");
    }
}

Test(quantity, formatting_keeps_three_digits) {
    cr_assert_str_eq(format("%s", format_duration(1254000).text), "1.25 ms");
    cr_assert_str_eq(format("%s", format_duration(9999000).text), "10.0 ms");
    cr_assert_str_eq(format("%s", format_duration(12).text), "12 ns");
    cr_assert_str_eq(format("%s", format_size(4 * MIB).text), "4 MiB");
}

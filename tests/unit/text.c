#include "tests/support/support.h"

SUITE(text);

Test(text, printable_text_has_no_controls) {
    const char *hostile = "a\033[2J\n\xc2\x9b\xff caf\xc3\xa9";
    const char *printable = at_teardown(free, text_to_printable(hostile));

    cr_assert_str_eq(printable, "a\\x1b[2J\\x0a\\xc2\\x9b\\xff caf\xc3\xa9");
}

Test(text, overlong_surrogate_and_cut_sequences_are_not_utf8) {
    for (const char *const *bad = ARGV("\xc0\xaf", "\xed\xa0\x80", "\xe2\x82"); *bad; bad++) {
        const char *valid = at_teardown(free, text_to_utf8(*bad));

        cr_assert_eq(strlen(valid), strlen(*bad) * strlen("\ufffd"));
        assert_contains(valid, "\ufffd");
    }
}

Test(text, width_is_in_columns) {
    cr_assert_eq(text_width("caf\u00e9"), 4);
    cr_assert_eq(text_width("cafe\u0301"), 4);
    cr_assert_eq(text_width("\u65e5\u672c\u8a9e"), 6);
    cr_assert_eq(text_width("a\n"), strlen("a\\x0a"));
    cr_assert_eq(text_fit("\u65e5\u672c\u8a9e", 5).bytes, strlen("\u65e5\u672c"));
}

#include "common/settings.h"

#include "common/labels.h"
#include "tests/support/support.h"

SUITE(settings);

typedef struct Values {
    char *heading;
    char *path;
    uint64_t size;
    Labels labels;
} Values;

static int enter(void *context, const char *heading, SettingsKeys *ret, Error *error) {
    static const Option keys[] = {
        {"path", .parse = option_text, offsetof(Values, path)},
        {"ring-size", .parse = option_size, offsetof(Values, size)},
        {"label", .parse = option_label, offsetof(Values, labels)},
        {0},
    };

    *ret = (SettingsKeys){keys, context};
    return option_text(heading, &((Values *)context)->heading, error);
}

static void assert_read_as_clean(const char *text, const char *path) {
    Values values = {0};
    Error error;

    write_text(scratch("conf"), text);
    cr_assert_eq(settings_read_sections(scratch("conf"), enter, &values, &error), 0, "%s",
                 error.text);
    cr_assert_str_eq(values.heading, "rule a");
    cr_assert_str_eq(values.path, path);
    cr_assert_eq(values.size, 4 * MIB);
    cr_assert_str_eq(labels_get(&values.labels, "team") ?: "", "shop");
    free(values.heading);
    free(values.path);
    labels_clear(&values.labels);
}

Test(settings, spaces_case_and_line_ends_make_no_difference) {
    assert_read_as_clean("[rule a]\npath=/a\nring-size=4M\nlabel=team=shop\n", "/a");
    assert_read_as_clean("\ufeff[ rule a ]\r\n PATH = '/a'\rRingSize\t= 4 mib ; why\r\n"
                         "Label = team = shop",
                         "/a");
}

Test(settings, a_no_break_space_is_a_space_unless_quoted) {
    assert_read_as_clean("[rule\u00a0a]\npath\u00a0=\u00a0\"/a\u00a0b\"\n"
                         "\u00a0ring-size =\u00a04\u00a0MiB\u00a0# why\nlabel=team=shop\u00a0",
                         "/a\u00a0b");
}

Test(settings, a_line_may_be_long_and_may_have_a_colon) {
    const char *path = format("/%05000d", 0);

    assert_read_as_clean(format("[rule a]\npath: %s\nring-size=4M\nlabel=team=shop\n", path), path);
}

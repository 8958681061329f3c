#include "common/schema.h"
#include "tests/support/support.h"

SUITE(json);

typedef struct Sample {
    uint32_t count;
    uint64_t address;
    Strings names;
    Labels labels;
} Sample;

// clang-format off
static const Schema sample_schema = SCHEMA(Sample,
    FIELD(Sample, count, "count"),
    HEX_FIELD(Sample, address, "address", .optional = true),
    STRINGS_FIELD(Sample, names, "names", .optional = true),
    FIELD(Sample, labels, "labels", .optional = true));
// clang-format on

Test(json, what_json_c_lets_through_is_refused) {
    const char *const *texts =
        ARGV("{'a':1}", "{\"a\":NaN}", "{\"a\":1,\"a\":2}", "{\"a\":\"\\u0000\"}", "{} {}", "[]",
             "{\"a\":", "{\"a\":[[[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]]}");

    for (; *texts; texts++) {
        json_object *object;
        Error error;

        cr_assert_lt(
            json_parse_object((Bytes){(const uint8_t *)*texts, strlen(*texts)}, &object, &error), 0,
            "took %s", *texts);
    }
    cr_assert_str_eq(text_at(parse_json("{\"a\":\"\\\\u0000 'N:\"}\n"), "/a"), "\\u0000 'N:");
}

Test(json, what_some_versions_of_json_c_refuse_is_taken_with_the_rest_still_checked) {
    json_object *parsed = parse_json("{\"é\":\"Zürich 12345678901234567890123\",\"ü\":"
                                     "[100000000000000000000,100000000000000000000.5,"
                                     "1234567890123456789]}");

    cr_assert_str_eq(text_at(parsed, "/é"), "Zürich 12345678901234567890123");
    cr_assert_eq(int_at(parsed, "/ü/0"), INT64_MAX);
    cr_assert_eq(int_at(parsed, "/ü/2"), 1234567890123456789);

    for (const char *const *text = ARGV("{\"é\":1,}", "{\"a\":é}", "{\"é\":1,\"é\":2}",
                                        "{\"a\":100000000000000000000 1}");
         *text; text++)
        cr_assert_eq(
            json_parse_object((Bytes){(const uint8_t *)*text, strlen(*text)}, &parsed, &(Error){0}),
            -EBADMSG, "took %s", *text);
}

Test(json, a_struct_survives_reading_copying_and_writing) {
    const char *text = "{\"count\":7,\"address\":\"0xffffffffff600000\",\"names\":[\"a\",\"b\"],"
                       "\"labels\":{\"k\":\"v\"}}";
    Sample sample = {0}, copy = {0};
    Error error;

    cr_assert_eq(
        schema_read(&sample_schema, parse_json(text), UNKNOWN_KEYS_REFUSED, &sample, &error), 0);
    cr_assert_eq(schema_copy(&sample_schema, &sample, &copy), 0);
    schema_clear(&sample_schema, &sample);

    _cleanup_json_ json_object *written = schema_write(&sample_schema, &copy);
    schema_clear(&sample_schema, &copy);
    cr_assert_str_eq(json_to_line(written), text);
}

Test(json, a_wrong_value_is_refused_by_its_key) {
    static const char *const cases[][2] = {
        {"{}", "count: missing"},
        {"{\"count\":\"7\"}", "count: expected an integer"},
        {"{\"count\":-1}", "count: expected an integer"},
        {"{\"count\":99999999999999999999999}", "count: expected an integer"},
        {"{\"count\":1,\"names\":[\"a\",2]}", "names: expected a string"},
        {"{\"count\":1,\"address\":\"0x\"}", "address: expected a hexadecimal"},
        {"{\"count\":1,\"colour\":2}", "colour: unknown key"},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        Sample sample = {0};
        Error error;

        cr_assert_eq(schema_read(&sample_schema, parse_json(cases[i][0]), UNKNOWN_KEYS_REFUSED,
                                 &sample, &error),
                     -EINVAL);
        assert_contains(error.text, cases[i][1]);
    }
}

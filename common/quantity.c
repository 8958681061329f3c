#include "common/quantity.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

typedef struct Unit {
    uint64_t scale;
    const char *spellings[8]; /* The first is the one we print. */
} Unit;

static const Unit no_units[] = {{1, {""}}, {0}};

static const Unit percent_units[] = {{PERCENT, {"%", "", "percent"}}, {0}};

static const Unit size_units[] = {
    {1, {"B", "", "byte", "bytes"}},        {KIB, {"KiB", "K", "KB", "Ki"}},
    {MIB, {"MiB", "M", "MB", "Mi"}},        {GIB, {"GiB", "G", "GB", "Gi"}},
    {1024 * GIB, {"TiB", "T", "TB", "Ti"}}, {0},
};

static const Unit duration_units[] = {
    {1, {"ns", "nsec"}},
    {NS_PER_US, {"us", "usec", "\u00b5s", "\u03bcs", "microsecond", "microseconds"}},
    {NS_PER_MS, {"ms", "msec", "millisecond", "milliseconds"}},
    {NS_PER_S, {"s", "sec", "secs", "second", "seconds"}},
    {60 * NS_PER_S, {"min", "m", "mins", "minute", "minutes"}},
    {3600 * NS_PER_S, {"h", "hr", "hrs", "hour", "hours"}},
    {86400 * NS_PER_S, {"d", "day", "days"}},
    {0},
};

static const char *skip_spaces(const char *text) {
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

/* The scale of the unit that makes up all of `text`, or 0. */
static uint64_t find_scale(const Unit *units, const char *text) {
    size_t length = strcspn(text, " \t\r\n");

    if (*skip_spaces(text + length))
        return 0;
    for (const Unit *unit = units; unit->scale; unit++)
        for (const char *const *spelling = unit->spellings; *spelling; spelling++)
            if (strlen(*spelling) == length && strncasecmp(*spelling, text, length) == 0)
                return unit->scale;
    return 0;
}

/* Exact decimal arithmetic, so that "0.1s" is 100,000,000 ns whatever the locale. */
static int parse_scaled(const char *text, const Unit *units, uint64_t *ret) {
    enum { MAX_DIGITS = 24 };
    unsigned __int128 value = 0, divisor = 1;
    unsigned digits = 0;
    bool in_fraction = false;

    for (text = skip_spaces(text);; text++) {
        if (*text == '.' && !in_fraction && units != no_units) {
            in_fraction = true;
            continue;
        }
        if (!isdigit((unsigned char)*text))
            break;
        if (++digits > MAX_DIGITS)
            return -ERANGE;
        value = value * 10 + (unsigned)(*text - '0');
        divisor *= in_fraction ? 10 : 1;
    }

    text = skip_spaces(text);
    uint64_t scale = value == 0 && !*text ? 1 : find_scale(units, text);
    if (digits == 0 || scale == 0)
        return -EINVAL;
    if (__builtin_mul_overflow(value, scale, &value) || value / divisor > INT64_MAX)
        return -ERANGE;

    *ret = (uint64_t)(value / divisor);
    return 0;
}

int parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *ret, Error *error) {
    uint64_t number;

    if (parse_scaled(text, no_units, &number) < 0 || number < min || number > max)
        return error_set(error, -EINVAL, "'%s' is not a whole number from %" PRIu64 " to %" PRIu64,
                         text, min, max);
    *ret = number;
    return 0;
}

static int explain(int code, const char *text, const char *expected, Error *error) {
    if (code == -ERANGE)
        return error_set(error, code, "'%s' is too large", text);
    return code < 0 ? error_set(error, code, "'%s' is not %s", text, expected) : 0;
}

int parse_size(const char *text, uint64_t *ret, Error *error) {
    return explain(parse_scaled(text, size_units, ret), text, "a size such as 64K or 4M", error);
}

int parse_percentage(const char *text, uint32_t *ret, Error *error) {
    uint64_t parts;

    if (parse_scaled(text, percent_units, &parts) < 0 || parts == 0 || parts > HUNDRED_PERCENT)
        return error_set(error, -EINVAL, "'%s' is not a percentage from 0.001%% to 100%%", text);
    *ret = (uint32_t)parts;
    return 0;
}

/* A sum, such as "1min 30s". Each term ends where a number follows its unit. */
static int parse_terms(const char *text, uint64_t *ret_ns) {
    static const char digits[] = "0123456789.";
    uint64_t sum_ns = 0, term_ns = 0;

    do {
        const char *number = skip_spaces(text), *unit = number + strspn(number, digits);
        const char *end = unit + strcspn(unit, digits);
        _cleanup_free_ char *term = strndup(text, (size_t)(end - text));

        /* Only the whole may be a bare 0. */
        if (*end && skip_spaces(unit) == end)
            return -EINVAL;

        int r = term ? parse_scaled(term, duration_units, &term_ns) : -ENOMEM;
        if (r < 0)
            return r;
        sum_ns += term_ns;
        if (sum_ns > INT64_MAX)
            return -ERANGE;
        text = end;
    } while (*text);

    *ret_ns = sum_ns;
    return 0;
}

int parse_duration(const char *text, uint64_t *ret_ns, Error *error) {
    return explain(parse_terms(text, ret_ns), text, "a duration such as 500us, 1.5s or 5min",
                   error);
}

static QuantityText format_scaled(uint64_t value, const Unit *unit) {
    QuantityText result;

    while (unit[1].scale && value >= unit[1].scale)
        unit++;

    double scaled = (double)value / (double)unit->scale;
    int decimals = value % unit->scale == 0 || scaled >= 99.95 ? 0 : scaled >= 9.995 ? 1 : 2;
    snprintf(result.text, sizeof(result.text), "%.*f %s", decimals, scaled, unit->spellings[0]);
    return result;
}

QuantityText format_size(uint64_t bytes) {
    return format_scaled(bytes, size_units);
}

QuantityText format_duration(uint64_t ns) {
    return format_scaled(ns, duration_units);
}

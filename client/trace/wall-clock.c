#include "client/trace/wall-clock.h"

#include <ctype.h>
#include <string.h>

/* Moves past the format, if the text begins with it. */
static bool take(const char **text, const char *format, struct tm *moment) {
    struct tm taken = *moment;
    const char *rest = isspace((unsigned char)**text) ? NULL : strptime(*text, format, &taken);

    if (rest) {
        *text = rest;
        *moment = taken;
    }
    return rest;
}

static uint64_t take_fraction(const char **text) {
    uint64_t ns = 0;

    if (**text != '.' || !isdigit((unsigned char)(*text)[1]))
        return 0;
    for (uint64_t unit = NS_PER_S / 10; isdigit((unsigned char)*++*text); unit /= 10)
        ns += unit * (uint64_t)(**text - '0');
    return ns;
}

/* The zone's distance from UTC, in seconds. */
static int64_t take_zone(const char **text) {
    struct tm zone = {0};

    if (strncasecmp(*text, " UTC", strlen(" UTC")) == 0)
        *text += strlen(" UTC");
    else if (**text == 'z')
        ++*text;
    else
        take(text, "%z", &zone);
    return zone.tm_gmtoff;
}

const char *wall_time_scan(const char *text, WallTime *ret) {
    enum { FIRST_YEAR = 1971, LAST_YEAR = 2200, TM_YEAR = 1900 };
    struct tm moment = {.tm_mday = 2, .tm_year = 1970 - TM_YEAR};
    bool has_date = take(&text, "%F", &moment);
    const char *clock = text + (has_date && *text && strchr("Tt ", *text));
    int64_t offset_s = 0;
    uint64_t fraction_ns = 0;

    if (take(&clock, "%T", &moment) || take(&clock, "%R", &moment)) {
        fraction_ns = take_fraction(&clock);
        offset_s = take_zone(&clock);
        text = clock;
    } else if (!has_date) {
        return NULL;
    }
    if (has_date && (moment.tm_year + TM_YEAR < FIRST_YEAR || moment.tm_year + TM_YEAR > LAST_YEAR))
        return NULL;

    uint64_t ns = (uint64_t)(timegm(&moment) - offset_s) * NS_PER_S + fraction_ns;
    *ret = (WallTime){has_date ? ns : ns % NS_PER_DAY, has_date};
    return text;
}

uint64_t wall_time_resolve(WallTime time, uint64_t near_ns) {
    uint64_t earliest_ns = near_ns - MIN(near_ns, NS_PER_DAY / 2);

    if (time.has_date)
        return time.ns;
    return earliest_ns + (time.ns + NS_PER_DAY - earliest_ns % NS_PER_DAY) % NS_PER_DAY;
}

uint64_t recording_time_of(const ClockReading *known, uint64_t realtime_ns) {
    uint64_t boot_ns = realtime_of(known, 0);

    return realtime_ns - MIN(realtime_ns, boot_ns);
}

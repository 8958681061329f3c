#include "daemon/group/folded.h"

#include <inttypes.h>

#include "common/quantity.h"
#include "common/text.h"

enum { NAMES_IN_NOTE = 3 };

static void expire(Folded *folded, uint64_t now_ns) {
    if (now_ns - folded->current.from_ns >= folded->period_ns)
        folded->previous = TAKE_STRUCT(folded->current);
    if (now_ns - folded->previous.from_ns >= 2 * folded->period_ns)
        folded->previous = (FoldedPeriod){0};
}

FoldedPeriod *folded_now(Folded *folded) {
    uint64_t now_ns = clock_ns(CLOCK_REALTIME);

    if (folded->current.from_ns)
        expire(folded, now_ns);
    folded->current.from_ns = folded->current.from_ns ?: now_ns;
    return &folded->current;
}

static void add_to(FoldedPeriod *period, const TaskName *name, const ManifestFolded *more) {
    size_t i = 0;

    while (i < FOLDED_NAMES - 1 && period->names[i].totals.count > 0 &&
           !streq(period->names[i].name.text, name->text))
        i++;
    period->names[i].name = i < FOLDED_NAMES - 1 ? *name : (TaskName){"(others)"};
    period->names[i].totals.count += more->count;
    period->names[i].totals.failed += more->failed;
    period->names[i].totals.life_ns += more->life_ns;
    period->names[i].totals.cpu_ns += more->cpu_ns;
}

void folded_add(Folded *folded, const TaskName *name, const ManifestFolded *process) {
    add_to(folded_now(folded), name, process);
}

static int most_cpu_first(const void *a, const void *b) {
    return COMPARE(((const ManifestFolded *)b)->cpu_ns, ((const ManifestFolded *)a)->cpu_ns);
}

static int add_note(const Manifest *manifest, const char *since, Strings *notes) {
    ManifestFolded all = {0};
    Error names = {""};

    ARRAY_FOREACH(each, &manifest->folded) {
        all.count += each->count;
        all.failed += each->failed;
        all.cpu_ns += each->cpu_ns;
        if (each < manifest->folded.items + NAMES_IN_NOTE)
            error_format(&names, 0, "%s%s%" PRIu64 " %s", names.text, *names.text ? ", " : "",
                         each->count, each->name);
    }
    return all.count == 0
               ? 0
               : strings_add(
                     notes,
                     "since %s, %" PRIu64
                     " short-lived processes (%s%s) are folded together, without their stacks and waits; "
                     "they ran for %s, and %" PRIu64 " failed",
                     since, all.count, names.text,
                     manifest->folded.count > NAMES_IN_NOTE ? ", and more" : "",
                     format_duration(all.cpu_ns).text, all.failed);
}

int folded_describe(Folded *folded, Manifest *manifest) {
    FoldedPeriod all = *folded_now(folded);
    const FoldedPeriod *previous = &folded->previous;
    TimeText since = format_utc(previous->from_ns ?: all.from_ns);

    for (size_t i = 0; i < FOLDED_NAMES && previous->names[i].totals.count > 0; i++)
        add_to(&all, &previous->names[i].name, &previous->names[i].totals);
    for (size_t i = 0; i < FOLDED_NAMES && all.names[i].totals.count > 0; i++)
        if (ARRAY_PUSH(&manifest->folded, all.names[i].totals) < 0 ||
            text_assign(&manifest->folded.items[i].name, all.names[i].name.text) < 0)
            return -ENOMEM;
    ARRAY_SORT(&manifest->folded, most_cpu_first);

    int r = add_note(manifest, since.text, &manifest->notes);
    if (r >= 0 && all.dropped + previous->dropped > 0)
        r = strings_add(&manifest->notes,
                        "since %s, %" PRIu64 " processes that had exited made room for later ones",
                        since.text, all.dropped + previous->dropped);
    if (r >= 0 && all.missed + previous->missed > 0)
        r = strings_add(
            &manifest->notes,
            "since %s, %" PRIu64
            " processes started past the limits, and are missing or lack their beginning",
            since.text, all.missed + previous->missed);
    return r;
}

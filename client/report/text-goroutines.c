/* Parked goroutines: on the first screen, and as tables. */
#include <inttypes.h>

#include "client/report/text.h"
#include "common/text.h"

enum { INDENT = 2, PATH_INDENT = 4, TABLE_INDENT = CELL_COLUMNS + 2, LINES_FOR_A_GROUP = 3 };

static void begin_line(Screen *screen, size_t indent) {
    screen_put(screen, STYLE_PLAIN, "%*s", (int)indent, "");
    screen->indent = indent + INDENT;
}

/* Each goroutine begins in one or two of these frames, which say nothing. */
static bool begins_goroutine(const Symbol *symbol) {
    static const char *const names[] = {"runtime.goexit", "runtime.goexit.abi0", "runtime.main",
                                        NULL};

    return text_lookup(names, symbol->name) >= 0;
}

static void print_frames(Screen *screen, const CallPath *whole, size_t first, size_t indent,
                         size_t lines) {
    CallPath path = *whole;

    path.frames.items += first;
    path.frames.count -= first;
    while (path.frames.count > 1 &&
           begins_goroutine(path.frames.items[path.frames.count - 1].symbol))
        path.frames.count--;
    begin_line(screen, indent);
    put_call_path(screen, &path, lines);
    screen_end_line(screen);
}

/* Ends a sentence such as "It waited". */
static void print_place(Screen *screen, const ParkedGroup *group, size_t lines) {
    if (group->is_for_lock)
        screen_phrase(screen, " for a lock");
    else if (*group->reason)
        screen_phrase(screen, " (%s)", group->reason);
    screen_phrase(screen, ", in");
    screen_end_line(screen);
    print_frames(screen, &group->path, group->first_telling_frame, PATH_INDENT, lines);
}

static void print_busy_path(Screen *screen, const CallPath *path, const char *when) {
    if (path->frames.count == 0)
        return;

    begin_line(screen, INDENT);
    screen_phrase(screen, "%s the process ran mostly in", when);
    screen_end_line(screen);
    print_frames(screen, path, 0, PATH_INDENT, 2);
}

/*
 * If the holder of a lock was parked itself, it has moved on by the snapshot. So may a bystander
 * have. If the call has not ended, the snapshot's table has the holder still.
 */
static void print_moved_on(Screen *screen, const Goroutines *goroutines) {
    enum { MOST_SHOWN = 2 };
    size_t shown = 0;

    if (!goroutines->has_list_after_call)
        return;

    /* Smallest first: a lock has one holder, and those behind it are many. */
    for (size_t i = goroutines->during_call.groups.count; i-- > 0;) {
        const ParkedGroup *group = &goroutines->during_call.groups.items[i];

        if (group->is_for_others || parked_list_count(&goroutines->call, group) > 0 ||
            parked_list_count(&goroutines->at_snapshot, group) > 0 || shown++ >= MOST_SHOWN ||
            screen->lines + LINES_FOR_A_GROUP >= FIRST_SCREEN_LINES - INDENT)
            continue;

        begin_line(screen, INDENT);
        screen_phrase(screen, "Meanwhile %" PRIu32 " other%s, %s, waited", group->seen.count,
                      plural(group->seen.count),
                      group->seen.count > goroutines->at_snapshot.unread ? "since moved on"
                                                                         : "not seen since");
        print_place(screen, group, 2);
    }
}

static void print_call_place(Screen *screen, const Goroutines *goroutines, const ParkedGroup *place,
                             size_t lines) {
    uint32_t there = parked_list_count(&goroutines->during_call, place);

    begin_line(screen, INDENT);
    screen_phrase(screen, "At %" PRIu32 " of %" PRIu64 " look%s it waited", place->seen.count,
                  goroutines->looks, plural(goroutines->looks));
    if (there > 1)
        screen_phrase(screen, " with %" PRIu32 " other%s", there - 1, plural(there - 1));
    print_place(screen, place, lines);
}

static void print_parked_call(Screen *screen, const Trace *trace, const Goroutines *goroutines) {
    const ManifestTrigger *hit = &trace->manifest.trigger;
    const ParkedGroup *places = goroutines->call.groups.items;
    bool leads = goroutines_call_was_parked(goroutines);

    screen_wrap(screen, 0, leads ? STYLE_WORSE : STYLE_PLAIN,
                "The slow call's goroutine was %sparked", leads ? "" : "at times ");
    screen_say(screen, STYLE_PLAIN, ". It was looked at from %s into the call, up to %s.",
               format_duration(goroutines->looked.from_ns - hit->start_ns).text,
               format_duration(goroutines->looked.to_ns - hit->start_ns).text);
    print_call_place(screen, goroutines, places, leads ? 3 : 1);
    if (!leads)
        return;

    if (goroutines->call.groups.count > 1)
        print_call_place(screen, goroutines, places + 1, 1);
    if (places->is_for_lock)
        screen_say(screen, STYLE_PLAIN, "  Go does not record who holds a lock.");
    print_busy_path(screen, &goroutines->ran_during_call, "Meanwhile");

    /* Others have no part in a sleep, or in a wait for a peer. */
    if (!streq(places->reason, "sleep") && !streq(places->reason, "IO wait"))
        print_moved_on(screen, goroutines);
}

void print_goroutine_call(Screen *screen, const Trace *trace, const Verdict *verdict) {
    const Goroutines *goroutines = &verdict->goroutines;

    if (goroutines->parked_looks > 0)
        print_parked_call(screen, trace, goroutines);
    if (!verdict->call_left_thread || goroutines_call_was_parked(goroutines))
        return;

    screen_say(screen, STYLE_WORSE,
               "The slow call's goroutine was mostly off the thread on which it began: parked, "
               "waiting for its turn, or on another thread. Where is not known.");
    print_busy_path(screen, &goroutines->ran_during_call, "Meanwhile");
}

void print_goroutines_at_lock(Screen *screen, const Trace *trace, const Goroutines *goroutines) {
    const ParkedGroup *group = goroutines_at_lock(goroutines);

    /* A parked call has told of its own lock. */
    if (!group || goroutines_call_was_parked(goroutines))
        return;

    begin_line(screen, 0);
    screen_phrase(screen, "At the snapshot, %" PRIu32 " goroutine%s", group->seen.count,
                  plural(group->seen.count));
    if (trace->processes.count > 1)
        screen_phrase(screen, " of process %d", process_pid(group->path.process));
    screen_phrase(screen, " waited");
    print_place(screen, group, 2);
    screen_say(screen, STYLE_PLAIN, "  Go does not record since when, or who holds it.");
    print_busy_path(screen, &goroutines->ran_before_lock, "In the last second");
}

static void print_list(Screen *screen, const Trace *trace, const ParkedList *list, const char *when,
                       size_t top) {
    if (list->groups.count == 0 && list->unread == 0)
        return;

    screen_end_line(screen);
    put_heading(screen, "PARKED");
    screen_put_line(screen, STYLE_HEADING, "  GOROUTINES %s, BY REASON AND STACK", when);
    for (size_t i = 0; i < MIN(list->groups.count, top); i++) {
        const ParkedGroup *group = &list->groups.items[i];

        put_count(screen, STYLE_PLAIN, group->seen.count);
        screen_put(screen, STYLE_PLAIN, "  %s", *group->reason ? group->reason : "unknown");
        if (trace->processes.count > 1)
            screen_put(screen, STYLE_PLAIN, ", in process %d", process_pid(group->path.process));
        screen_end_line(screen);
        print_frames(screen, &group->path, group->first_telling_frame, TABLE_INDENT, 3);
    }
    print_more_rows(screen, list->groups.count, top);
    if (list->unread > 0)
        screen_say(screen, STYLE_PLAIN,
                   "Not listed: %" PRIu64
                   " that moved, could not be read, or were past the limits.",
                   list->unread);
}

void print_goroutines(Screen *screen, const Trace *trace, const Goroutines *goroutines,
                      size_t top) {
    print_list(screen, trace, &goroutines->during_call, "DURING THE SLOW CALL", top);
    print_list(screen, trace, &goroutines->at_snapshot, "AT THE SNAPSHOT", top);
}

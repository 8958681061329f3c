/* The table of long waits, for a report whose engines show no stacks off the CPU. */
#include "client/report/text.h"
#include "client/trace/history-names.h"

enum { INDENT = 2 * CELL_COLUMNS + 2 };

#define put_detail(screen, ...) screen_wrap(screen, INDENT, STYLE_PLAIN, __VA_ARGS__)

static void put_waker(Screen *screen, Trace *trace, const LongWait *wait) {
    static const char *const others[WAKER_KINDS] = {
        [WAKER_OTHER_USER] = "another user's process",
        [WAKER_KERNEL_THREAD] = "a kernel thread",
        [WAKER_INTERRUPT] = "a timer or an interrupt",
    };
    const HistoryEntry *entry = &wait->entry;
    const Waker *waker = &entry->facts.waker;

    if (others[waker->kind])
        put_detail(screen, ", woken by %s", others[waker->kind]);
    if (waker->kind != WAKER_THREAD)
        return;

    put_detail(screen, ", woken by thread %d", waker->tid);
    const TraceThread *thread = trace_find_waker(trace, waker, entry_end(entry));
    if (thread)
        put_detail(screen, " (%s)", thread->info->name ?: "");
    if (waker->pid != wait->thread->pid)
        put_detail(screen, " of process %d", waker->pid);
}

static void print_long_wait(Screen *screen, const Report *report, const LongWait *wait) {
    const WaitFacts *facts = &wait->entry.facts;
    _cleanup_free_ char *object = history_name_object(report->trace, facts);

    put_time(screen, STYLE_PLAIN, TIME_MEASURED, wait->entry.length_ns);
    put_count(screen, STYLE_PLAIN, (uint64_t)wait->thread->info->tid);
    screen_put(screen, STYLE_PLAIN, "  %s", long_wait_state(wait));
    put_moment(screen, report->trace, " from ", wait->entry.from_ns);
    if (facts->in_syscall)
        put_detail(screen, " in %s", history_name_syscall(facts).text);
    if (object && *object)
        put_detail(screen, " on %s", object);
    if (long_wait_is_unfinished(report->trace, wait))
        put_detail(screen, ", and still waiting");
    put_waker(screen, report->trace, wait);
    screen_end_line(screen);
    if (wait->frame_count == 0)
        return;

    screen_put(screen, STYLE_PLAIN, "%*s", INDENT, "");
    put_path(screen, long_wait_frames(&report->long_waits, wait),
             MIN(wait->frame_count, PATH_FRAMES), wait->frame_count > PATH_FRAMES);
    screen_end_line(screen);
}

/* A hash table of the kinds and stacks that have a row. */
typedef struct ShownPlace {
    uint64_t place;
    UT_hash_handle hh;
} ShownPlace;

static void print_heading(Screen *screen) {
    screen_end_line(screen);
    put_heading(screen, "LASTED");
    put_heading(screen, "THREAD");
    screen_put_line(screen, STYLE_HEADING, "  LONGEST WAITS, ONE FOR EACH STACK");
}

void print_long_waits(Screen *screen, const Report *report, size_t top) {
    const LongWaits *waits = &report->long_waits;
    ShownPlace *shown = NULL;
    size_t rows = 0;

    ARRAY_FOREACH(wait, &waits->list) {
        uint64_t place = (uint64_t)wait->entry.kind << 32 | wait->entry.stack;

        if (rows == top || verdict_is_idle(&report->verdict, wait->thread->info->tid) ||
            HASH_GET(shown, place, &place) || !HASH_NEW(shown, place, &place))
            continue;
        if (rows++ == 0)
            print_heading(screen);
        print_long_wait(screen, report, wait);
    }
    HASH_FREE(shown);
    if (rows > 0 && waits->list.count > rows)
        screen_say(screen, STYLE_FAINT, "and %zu more; --json shows them",
                   waits->list.count - rows);
}

/*
 * A server such as PostgreSQL writes what it is doing over its command line. The title is read at
 * each sample and long wait, and kept if it lasts long enough to belong to a stall.
 */
#include "common/clock.h"
#include "daemon/helper/history/process.h"

enum { MAX_TITLES = 4096 };

/* As ps(1) shows it. A title that has outgrown the arguments runs on to its first NUL. */
static void spell(const Title *title, char text[TITLE_BYTES + 1]) {
    size_t length = MIN(title->argument_bytes, (__u32)TITLE_BYTES);

    if (length > 0 && title->argument_bytes <= TITLE_BYTES && title->text[length - 1])
        length = strnlen(title->text, TITLE_BYTES);
    for (size_t i = 0; i < length; i++)
        text[i] = (char)(title->text[i] ?: ' ');
    while (length > 0 && text[length - 1] == ' ')
        length--;
    text[length] = '\0';
}

void process_note_title(ProcessHistory *process, const Title *title, uint64_t from_ns,
                        uint64_t to_ns) {
    TitleSpans *spans = &process->titles;
    TitleSpan *last = spans->count > 0 ? &spans->items[spans->count - 1] : NULL;
    char text[TITLE_BYTES + 1];

    spell(title, text);
    uint32_t chain = chains_add_text(&process->chains, text);
    if (!*text || !chain || (last && to_ns < last->to_ns))
        return;
    if (last && last->text == chain) {
        last->to_ns = to_ns;
        return;
    }

    from_ns = MAX(MIN(from_ns, to_ns), last ? last->to_ns : 0);
    if (last && last->to_ns - last->from_ns < LONG_WAIT_NS)
        spans->count--;
    else if (spans->count == MAX_TITLES)
        ARRAY_REMOVE(spans, 0, MAX_TITLES / 8);
    (void)ARRAY_PUSH(spans, (TitleSpan){from_ns, to_ns, chain});
}

void process_read_title(ProcessHistory *process, const TitleArea *area, const Sleeper *only,
                        int memory_fd) {
    const ThreadHistory *thread = only && only->ip ? process_find_thread(process, only->tid) : NULL;
    Title title = {area->argument_bytes};
    uint64_t now_ns = clock_ns(RECORDING_CLOCK), from_ns = now_ns;

    if (thread && only->hooked.left_ns)
        from_ns = process_time(process, only->hooked.left_ns);
    else if (thread && process->settings.hooked && !thread->feed_ns)
        from_ns = thread->at_ns;
    if (pread(memory_fd, title.text, MIN(area->room_bytes, (__u32)TITLE_BYTES),
              (off_t)area->start) > 0)
        process_note_title(process, &title, from_ns, now_ns);
}

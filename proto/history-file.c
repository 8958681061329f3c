#include "proto/history-file.h"

#include <limits.h>

enum {
    TAG_KIND = 0x07,
    TAG_TOTAL = 0x08,
    TAG_BORROWED = 0x10,
    TAG_SYSCALL = 0x20,
    TAG_WAKER = 0x40,
    TAG_MORE = 0x80, /* A second tag follows. */

    MORE_REASON = 0x0f,
    MORE_PASSES = 0x10,
    MORE_PLACE = 0x20,
    MORE_OBJECT = 0x40,
    MORE_THROTTLED = 0x80,

    DEPTHS = UINT8_MAX + 1, /* The role shares a number with the depth. */

    MAX_NUMBER_BYTES = 10,
    MAX_ENTRY_NUMBERS = 20,
};

_Static_assert(WAIT_REASONS - 1 <= MORE_REASON, "a reason must fit in its tag");

/* Unsigned LEB128. There must be room. */
static void put(Buffer *out, uint64_t number) {
    for (; number >= 0x80; number >>= 7)
        out->items[out->count++] = (uint8_t)(number | 0x80);
    out->items[out->count++] = (uint8_t)number;
}

/* A report reads tens of millions, so this moves the cursor once, and not for each byte. */
static inline uint64_t get(Cursor *in, uint64_t most) {
    size_t room = MIN(in->left, (size_t)MAX_NUMBER_BYTES);
    uint64_t number = 0;

    for (size_t i = 0; i < room; i++) {
        number |= (uint64_t)(in->at[i] & 0x7f) << 7 * i;
        if (in->at[i] >= 0x80)
            continue;
        if (number > most || in->failed)
            break;
        cursor_skip(in, i + 1);
        return number;
    }
    in->failed = true;
    return 0;
}

static inline uint32_t get_u32(Cursor *in) {
    return (uint32_t)get(in, UINT32_MAX);
}

static pid_t get_id(Cursor *in) {
    return (pid_t)get(in, INT32_MAX);
}

static bool has_place(const WaitFacts *facts) {
    return facts->height || facts->depth || facts->role;
}

static void put_facts(Buffer *out, const WaitFacts *facts) {
    if (facts->in_syscall) {
        put(out, facts->syscall);
        put(out, facts->argument);
    }
    if (facts->object)
        put(out, facts->object);
    if (facts->waker.kind != WAKER_UNKNOWN) {
        put(out, facts->waker.kind);
        put(out, facts->runnable_ns);
    }
    if (waker_has_ids(&facts->waker)) {
        put(out, (uint32_t)facts->waker.pid & INT32_MAX);
        put(out, (uint32_t)facts->waker.tid & INT32_MAX);
        put(out, facts->waker_name);
    }
    if (has_place(facts)) {
        put(out, facts->height);
        put(out, facts->depth + DEPTHS * (uint64_t)facts->role);
    }
}

int history_entry_append(Buffer *out, uint64_t *at_ns, const HistoryEntry *entry) {
    const WaitFacts *facts = &entry->facts;
    uint8_t more = facts->reason | (entry->passes ? MORE_PASSES : 0) |
                   (has_place(facts) ? MORE_PLACE : 0) | (facts->object ? MORE_OBJECT : 0) |
                   (facts->throttled ? MORE_THROTTLED : 0);

    if (ARRAY_RESERVE(out, (size_t)MAX_ENTRY_NUMBERS * MAX_NUMBER_BYTES) < 0)
        return -ENOMEM;

    out->items[out->count++] =
        entry->kind | (entry->is_total ? TAG_TOTAL : 0) |
        (entry->stack_is_borrowed ? TAG_BORROWED : 0) | (facts->in_syscall ? TAG_SYSCALL : 0) |
        (facts->waker.kind != WAKER_UNKNOWN ? TAG_WAKER : 0) | (more ? TAG_MORE : 0);
    if (more)
        out->items[out->count++] = more;
    put(out, entry->from_ns - *at_ns);
    if (entry->kind != ENTRY_SAMPLE)
        put(out, entry->length_ns);
    put(out, entry->stack);
    if (entry->is_total)
        put(out, entry->count);
    put_facts(out, facts);
    if (entry->passes) {
        put(out, entry->passed_height);
        put(out, 2 * (uint64_t)entry->passes + entry->passed_input);
    }
    *at_ns = entry_end(entry);
    return 0;
}

static void get_facts(Cursor *in, uint8_t tag, uint8_t more, uint64_t length_ns, WaitFacts *facts) {
    facts->reason = more & MORE_REASON;
    facts->throttled = more & MORE_THROTTLED;
    if (tag & TAG_SYSCALL) {
        facts->in_syscall = true;
        facts->syscall = get_u32(in);
        facts->argument = get(in, UINT64_MAX);
    }
    if (more & MORE_OBJECT)
        facts->object = get_u32(in);
    if (tag & TAG_WAKER) {
        facts->waker.kind = (uint32_t)get(in, WAKER_KINDS - 1);
        facts->runnable_ns = get(in, length_ns);
    }
    if (waker_has_ids(&facts->waker)) {
        facts->waker.pid = get_id(in);
        facts->waker.tid = get_id(in);
        facts->waker_name = get_u32(in);
    }
    if (more & MORE_PLACE) {
        facts->height = (StackHeight)get(in, STACK_HEIGHTS - 1);
        uint64_t place = get(in, WAIT_ROLES * DEPTHS - 1);
        facts->depth = (uint8_t)(place % DEPTHS);
        facts->role = (uint8_t)(place / DEPTHS);
    }
}

bool history_entry_read(Cursor *in, uint64_t *at_ns, HistoryEntry *ret) {
    if (in->left == 0 || in->failed)
        return false;

    uint8_t tag = cursor_u8(in), more = tag & TAG_MORE ? cursor_u8(in) : 0;
    *ret = (HistoryEntry){
        .from_ns = *at_ns + get(in, UINT64_MAX - *at_ns),
        .count = 1,
        .kind = tag & TAG_KIND,
        .is_total = tag & TAG_TOTAL,
        .stack_is_borrowed = tag & TAG_BORROWED,
    };
    if (ret->kind != ENTRY_SAMPLE)
        ret->length_ns = get(in, UINT64_MAX - ret->from_ns);
    ret->stack = get_u32(in);
    if (ret->is_total)
        ret->count = get_u32(in);
    get_facts(in, tag, more, ret->length_ns, &ret->facts);
    if (more & MORE_PASSES) {
        ret->passed_height = (StackHeight)get(in, STACK_HEIGHTS - 1);

        uint64_t passes = get(in, 2 * (uint64_t)UINT32_MAX + 1);
        ret->passes = (uint32_t)(passes / 2);
        ret->passed_input = passes % 2;
    }

    *at_ns = entry_end(ret);
    in->failed |= ret->kind >= ENTRY_KINDS;
    return !in->failed;
}

void history_tables_clear(HistoryTables *tables) {
    array_clear(&tables->links);
    array_clear(&tables->streams);
    array_clear(&tables->marks);
    array_clear(&tables->memory);
    array_clear(&tables->titles);
    array_clear(&tables->frames);
    array_clear(&tables->goroutines);
}

int history_tables_append(Buffer *out, const HistoryTables *tables) {
    size_t numbers = 8 + 5 * tables->frames.count + 2 * tables->links.count +
                     3 * tables->streams.count + 4 * tables->marks.count +
                     2 * tables->memory.count + 3 * tables->titles.count +
                     6 * tables->goroutines.count;
    uint64_t offset = 0;

    if (ARRAY_RESERVE(out, numbers * MAX_NUMBER_BYTES) < 0)
        return -ENOMEM;

    put(out, tables->sample_reach_ns);
    put(out, tables->links.count);
    ARRAY_FOREACH(link, &tables->links) {
        put(out, link->parent);
        put(out, link->word);
    }
    put(out, tables->streams.count);
    ARRAY_FOREACH(stream, &tables->streams) {
        put(out, (uint32_t)stream->tid & INT32_MAX);
        put(out, stream->start_ns);
        put(out, stream->entries.size);
        offset += stream->entries.size;
    }
    put(out, tables->marks.count);
    ARRAY_FOREACH(mark, &tables->marks) {
        put(out, mark->kind);
        put(out, (uint32_t)mark->tid & INT32_MAX);
        put(out, mark->time_ns);
        put(out, mark->stack);
    }
    put(out, tables->memory.count);
    ARRAY_FOREACH(point, &tables->memory) {
        put(out, point->time_ns);
        put(out, point->bytes);
    }
    put(out, tables->titles.count);
    ARRAY_FOREACH(title, &tables->titles) {
        put(out, title->from_ns);
        put(out, title->to_ns - title->from_ns);
        put(out, title->text);
    }
    if (tables->frames.count > 0 || tables->goroutines.count > 0)
        put(out, tables->frames.count);
    ARRAY_FOREACH(frame, &tables->frames) {
        put(out, frame->word);
        put(out, frame->function);
        put(out, frame->file);
        put(out, frame->first_line);
        put(out, frame->line);
    }
    if (tables->goroutines.count > 0)
        put(out, tables->goroutines.count);
    ARRAY_FOREACH(sighting, &tables->goroutines) {
        put(out, sighting->kind);
        put(out, sighting->time_ns);
        put(out, sighting->goroutine);
        put(out, sighting->count);
        put(out, sighting->reason);
        put(out, sighting->stack);
    }
    return buffer_append(out, &offset, sizeof(offset));
}

static int read_marks_and_memory(Cursor *in, HistoryTables *tables) {
    for (uint32_t left = get_u32(in); left > 0 && !in->failed; left--) {
        HistoryMark mark = {(MarkKind)get(in, MARK_KINDS - 1)};

        mark.tid = get_id(in);
        mark.time_ns = get(in, UINT64_MAX);
        mark.stack = (uint32_t)get(in, tables->links.count);
        if (ARRAY_PUSH(&tables->marks, mark) < 0)
            return -ENOMEM;
    }
    for (uint32_t left = get_u32(in); left > 0 && !in->failed; left--) {
        MemoryPoint point = {get(in, UINT64_MAX)};

        point.bytes = get(in, UINT64_MAX);
        if (ARRAY_PUSH(&tables->memory, point) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* A file may end without this table. */
static int read_titles(Cursor *in, HistoryTables *tables) {
    for (uint32_t left = in->left > sizeof(uint64_t) ? get_u32(in) : 0; left > 0 && !in->failed;
         left--) {
        TitleSpan title = {get(in, UINT64_MAX)};

        title.to_ns = title.from_ns + get(in, UINT64_MAX - title.from_ns);
        title.text = (uint32_t)get(in, tables->links.count);
        if (ARRAY_PUSH(&tables->titles, title) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* Likewise. */
static int read_frames(Cursor *in, HistoryTables *tables) {
    uint64_t last = 0;

    for (uint32_t left = in->left > sizeof(uint64_t) ? get_u32(in) : 0; left > 0 && !in->failed;
         left--) {
        RuntimeFrame frame = {get(in, UINT64_MAX)};

        in->failed |= !is_runtime_frame(frame.word) || TAKE(last, frame.word) >= frame.word;
        frame.function = (uint32_t)get(in, tables->links.count);
        frame.file = (uint32_t)get(in, tables->links.count);
        frame.first_line = get_u32(in);
        frame.line = get_u32(in);
        if (ARRAY_PUSH(&tables->frames, frame) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* Likewise. */
static int read_goroutines(Cursor *in, HistoryTables *tables) {
    for (uint32_t left = in->left > sizeof(uint64_t) ? get_u32(in) : 0; left > 0 && !in->failed;
         left--) {
        GoroutineSighting sighting = {(SightingKind)get(in, SIGHTING_KINDS - 1)};

        sighting.time_ns = get(in, UINT64_MAX);
        sighting.goroutine = get(in, UINT64_MAX);
        sighting.count = get_u32(in);
        sighting.reason = (uint32_t)get(in, tables->links.count);
        sighting.stack = (uint32_t)get(in, tables->links.count);
        if (ARRAY_PUSH(&tables->goroutines, sighting) < 0)
            return -ENOMEM;
    }
    return 0;
}

int history_tables_read(Bytes file, HistoryTables *ret) {
    _cleanup_(history_tables_clear) HistoryTables tables = {0};
    Cursor in = cursor_over(file), last = in;

    cursor_skip(&last, file.size - sizeof(uint64_t));
    Cursor entries = cursor_over(cursor_bytes(&in, cursor_u64(&last)));
    tables.sample_reach_ns = get(&in, NS_PER_S * 60);

    for (uint32_t left = get_u32(&in); left > 0 && !in.failed; left--) {
        ChainLink link = {.parent = (uint32_t)get(&in, tables.links.count)};

        link.word = get(&in, UINT64_MAX);
        if (ARRAY_PUSH(&tables.links, link) < 0)
            return -ENOMEM;
    }
    for (uint32_t left = get_u32(&in); left > 0 && !in.failed; left--) {
        HistoryStream stream = {get_id(&in)};

        stream.start_ns = get(&in, UINT64_MAX);
        stream.entries = cursor_bytes(&entries, get(&in, UINT64_MAX));
        if (ARRAY_PUSH(&tables.streams, stream) < 0)
            return -ENOMEM;
    }
    if (read_marks_and_memory(&in, &tables) < 0 || read_titles(&in, &tables) < 0 ||
        read_frames(&in, &tables) < 0 || read_goroutines(&in, &tables) < 0)
        return -ENOMEM;
    if (last.failed || in.failed || entries.failed || in.left != sizeof(uint64_t))
        return -EBADMSG;

    *ret = TAKE_STRUCT(tables);
    return 0;
}

char *chain_text(const ChainLinks *links, uint32_t chain) {
    char text[PATH_MAX + sizeof(uint64_t)], *start = text + sizeof(text);

    for (; chain && start > text; chain = links->items[chain - 1].parent)
        memcpy(start -= sizeof(uint64_t), &links->items[chain - 1].word, sizeof(uint64_t));
    return strndup(start, (size_t)(text + sizeof(text) - start));
}

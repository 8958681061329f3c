#include "daemon/helper/history/fold.h"

/* The most that is folded into one block. */
#define BATCH_BYTES (64 * KIB)

typedef struct Level {
    uint64_t period_ns;
    uint64_t long_ns;
    uint64_t longest_run_ns; /* A thread that never blocks has one run, of any length. */
} Level;

static const Level levels[FOLD_LEVELS] = {
    [1] = {NS_PER_S, LONG_WAIT_NS, UINT64_MAX},
    [2] = {10 * NS_PER_S, LONG_WAIT_NS, UINT64_MAX},
    [3] = {60 * NS_PER_S, 4 * LONG_WAIT_NS, 10 * NS_PER_S},
};

typedef struct Item {
    HistoryEntry entry;
    bool kept;
} Item;

typedef ARRAY(Item) Items;

typedef struct Folder {
    Folding *folding;
    const Level *level;
    Items items;
    ARRAY(HistoryEntry) totals;
    Block out;

    /* CPU time goes to the latest sample, for as long as that can stand for it. */
    uint32_t sampled_stack;
    uint64_t reach_left_ns;
} Folder;

static void folder_clear(Folder *folder) {
    array_clear(&folder->items);
    array_clear(&folder->totals);
    array_clear(&folder->out.bytes);
}

static bool ends_run(const HistoryEntry *entry) {
    return entry->passes > 0 || (entry->kind != ENTRY_SAMPLE && entry->kind != ENTRY_PREEMPTED);
}

/* A run at an end of the batch may go on in the next. The waits around a run mark its ends. */
static void keep_run(const Folder *folder, size_t first, size_t end, uint64_t length_ns) {
    bool is_open = first == 0 || end == folder->items.count;
    bool has_limit = folder->level->longest_run_ns != UINT64_MAX;

    if (first < end && length_ns <= folder->level->longest_run_ns &&
        (length_ns >= folder->level->long_ns || (is_open && !has_limit)))
        for (size_t i = first - (first > 0); i < MIN(end + 1, folder->items.count); i++)
            folder->items.items[i].kept = true;
}

static void choose_kept(const Folder *folder, uint64_t from_ns, uint64_t to_ns) {
    size_t first = 0;

    for (size_t i = 0; i < folder->items.count; i++) {
        Item *item = &folder->items.items[i];
        const HistoryEntry *entry = &item->entry;

        item->kept |= entry->kind >= ENTRY_LOST ||
                      (!entry->is_total && entry->length_ns >= folder->level->long_ns);
        if (!ends_run(entry))
            continue;
        keep_run(folder, first, i, entry->from_ns - from_ns);
        first = i + 1;
        from_ns = entry_end(entry);
    }
    keep_run(folder, first, folder->items.count, to_ns - from_ns);
}

static int add_total(Folder *folder, EntryKind kind, uint32_t stack, uint64_t length_ns,
                     uint32_t count) {
    HistoryEntry total = {0, length_ns, stack, count, kind, .is_total = true};

    return length_ns > 0 || count > 0 ? ARRAY_PUSH(&folder->totals, total) : 0;
}

static int add_cpu_time(Folder *folder, uint64_t length_ns) {
    uint64_t sampled_ns = MIN(length_ns, folder->reach_left_ns);

    folder->reach_left_ns -= sampled_ns;
    return add_total(folder, ENTRY_RUNNING, folder->sampled_stack, sampled_ns, 0)
               ?: add_total(folder, ENTRY_RUNNING, 0, length_ns - sampled_ns, 0);
}

static void note_sample(Folder *folder, const HistoryEntry *entry) {
    if (entry->kind == ENTRY_SAMPLE) {
        folder->sampled_stack = entry->stack;
        folder->reach_left_ns = 2 * folder->folding->sample_reach_ns;
    }
}

static int compare_totals(const void *a, const void *b) {
    const HistoryEntry *left = a, *right = b;

    return COMPARE(left->kind, right->kind) ?: COMPARE(left->stack, right->stack);
}

static void merge_totals(Folder *folder) {
    HistoryEntry *last = NULL;

    ARRAY_SORT(&folder->totals, compare_totals);
    ARRAY_FOREACH(total, &folder->totals)
        if (last && compare_totals(last, total) == 0) {
            last->length_ns += total->length_ns;
            last->count += MIN(total->count, UINT32_MAX - last->count);
        } else {
            last = last ? last + 1 : folder->totals.items;
            *last = *total;
        }
    folder->totals.count = last ? (size_t)(last - folder->totals.items) + 1 : 0;
}

static int add_up(Folder *folder, const Item *first, const Item *end, uint64_t to_ns) {
    uint64_t at_ns = folder->out.to_ns;

    folder->totals.count = 0;
    for (const Item *item = first; item < end; item++) {
        const HistoryEntry *entry = &item->entry;
        EntryKind kind = entry->kind == ENTRY_SAMPLE ? ENTRY_RUNNING : entry->kind;

        if (add_cpu_time(folder, entry->from_ns - at_ns) < 0 ||
            add_total(folder, kind, entry->stack, entry->length_ns, entry->count) < 0)
            return -ENOMEM;
        note_sample(folder, entry);
        at_ns = entry_end(entry);
    }
    if (add_cpu_time(folder, to_ns - at_ns) < 0)
        return -ENOMEM;

    merge_totals(folder);
    return 0;
}

/* Folds these items and the time up to `to_ns`, unless that would save nothing. */
static int fold_period(Folder *folder, const Item *first, const Item *end, uint64_t to_ns) {
    Block *out = &folder->out;
    int r = add_up(folder, first, end, to_ns);

    if (folder->totals.count >= (size_t)(end - first)) {
        for (; r >= 0 && first < end; first++)
            r = history_entry_append(&out->bytes, &out->to_ns, &first->entry);
        return r;
    }
    ARRAY_FOREACH(total, &folder->totals) {
        total->from_ns = out->to_ns;
        r = r < 0 ? r : history_entry_append(&out->bytes, &out->to_ns, total);
    }
    folder->folding->folded_to_ns = MAX(folder->folding->folded_to_ns, to_ns);
    return r;
}

static uint64_t end_of_period(const Folder *folder, uint64_t from_ns) {
    const Folding *folding = folder->folding;
    size_t low = 0;

    for (size_t high = folding->change_count; low < high;)
        if (folding->changes_ns[(low + high) / 2] <= from_ns)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    return MIN(from_ns + folder->level->period_ns,
               low < folding->change_count ? folding->changes_ns[low] : UINT64_MAX);
}

static int write_items(Folder *folder) {
    const Item *end = folder->items.items + folder->items.count;
    int r = 0;

    for (const Item *item = folder->items.items, *next; r >= 0 && item < end; item = next) {
        uint64_t limit_ns = end_of_period(folder, item->entry.from_ns);

        next = item + 1;
        if (item->kept) {
            note_sample(folder, &item->entry);
            r = history_entry_append(&folder->out.bytes, &folder->out.to_ns, &item->entry);
            continue;
        }
        while (next < end && !next->kept && next->entry.from_ns < limit_ns)
            next++;
        r = fold_period(folder, item, next,
                        next < end ? next->entry.from_ns : entry_end(&end[-1].entry));
    }
    return r;
}

/* Replaces `count` blocks by one. */
static int fold_batch(Log *log, size_t index, size_t count, Folding *folding) {
    Block *first = &log->items[index];
    _cleanup_(folder_clear) Folder folder = {
        folding,
        &levels[folding->level + 1],
        .out = {.from_ns = first->from_ns, first->from_ns, folding->level + 1},
    };
    LogReader reader = {first, count};

    for (HistoryEntry entry; log_read(&reader, &entry);) {
        if (ARRAY_PUSH(&folder.items, (Item){entry}) < 0)
            return -ENOMEM;
        if (!folder.reach_left_ns)
            note_sample(&folder, &entry); /* The first also stands for the time before it. */
    }

    choose_kept(&folder, first->from_ns, first[count - 1].to_ns);
    if (write_items(&folder) < 0)
        return -ENOMEM;

    for (size_t i = 0; i < count; i++)
        array_clear(&first[i].bytes);
    *first = TAKE_STRUCT(folder.out);
    block_trim(first);
    ARRAY_REMOVE(log, index + 1, count - 1);
    return 0;
}

int log_fold(Log *log, Folding *folding) {
    for (size_t index = 0; index < log->count; index++) {
        size_t count = 0, bytes = 0;

        for (const Block *block = &log->items[index];
             index + count < log->count && bytes < BATCH_BYTES && block->level == folding->level &&
             block->from_ns < folding->before_ns;
             block++, count++)
            bytes += block->bytes.count;
        if (count > 0 && fold_batch(log, index, count, folding) < 0)
            return -ENOMEM;
    }
    return 0;
}

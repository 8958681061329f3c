#include "client/alerts/recent.h"

static RecentEntry *find(Recent *recent, uint64_t key) {
    for (size_t i = 0; i < recent->count; i++)
        if (recent->entries[i].key == key)
            return &recent->entries[i];
    return NULL;
}

static RecentEntry *make_room(Recent *recent) {
    RecentEntry *oldest = recent->entries;

    if (recent->count < RECENT_CAPACITY)
        return &recent->entries[recent->count++];
    for (size_t i = 1; i < recent->count; i++)
        if (recent->entries[i].used < oldest->used)
            oldest = &recent->entries[i];
    return oldest;
}

uint64_t recent_get(Recent *recent, uint64_t key) {
    RecentEntry *entry = find(recent, key);

    if (!entry)
        return 0;
    entry->used = ++recent->uses;
    return entry->value;
}

void recent_set(Recent *recent, uint64_t key, uint64_t value) {
    RecentEntry *entry = find(recent, key) ?: make_room(recent);

    *entry = (RecentEntry){key, value, ++recent->uses};
}

static int compare_use(const void *a, const void *b) {
    return COMPARE(((const RecentEntry *)a)->used, ((const RecentEntry *)b)->used);
}

void recent_sort(Recent *recent) {
    qsort(recent->entries, recent->count, sizeof(*recent->entries), compare_use);
}

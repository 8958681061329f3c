#include "daemon/helper/history/chains.h"

#include "common/hash.h"

enum { FIRST_BUCKETS = 16 };

#define FREE_NODE UINT32_MAX /* As its parent. */

void chains_clear(Chains *chains) {
    array_clear(&chains->nodes);
    free(chains->buckets);
    *chains = (Chains){0};
}

size_t chains_bytes(const Chains *chains) {
    return chains->used * sizeof(ChainNode) + chains->bucket_count * sizeof(*chains->buckets);
}

static uint32_t *bucket_of(const Chains *chains, uint32_t parent, uint64_t word) {
    uint64_t key[] = {word, parent};

    return &chains->buckets[hash_words(key, sizeof(key)) & (chains->bucket_count - 1)];
}

/* Backwards, so that the lowest free numbers are reused first. They take the fewest bytes. */
static void relink(Chains *chains) {
    memset(chains->buckets, 0, chains->bucket_count * sizeof(*chains->buckets));
    chains->first_free = 0;
    for (uint32_t number = (uint32_t)chains->nodes.count; number > 0; number--) {
        ChainNode *node = &chains->nodes.items[number - 1];
        uint32_t *list = node->parent == FREE_NODE ? &chains->first_free
                                                   : bucket_of(chains, node->parent, node->word);

        node->next = TAKE(*list, number);
    }
}

static int grow_buckets(Chains *chains) {
    size_t count = MAX(2 * chains->bucket_count, (size_t)FIRST_BUCKETS);
    uint32_t *buckets = reallocarray(chains->buckets, count, sizeof(*buckets));
    if (!buckets)
        return -ENOMEM;

    chains->buckets = buckets;
    chains->bucket_count = count;
    relink(chains);
    return 0;
}

uint32_t chains_extend(Chains *chains, uint32_t parent, uint64_t word) {
    if (chains->used >= chains->bucket_count && grow_buckets(chains) < 0)
        return 0;

    uint32_t *bucket = bucket_of(chains, parent, word), number;
    for (number = *bucket; number; number = chains->nodes.items[number - 1].next)
        if (chains->nodes.items[number - 1].word == word &&
            chains->nodes.items[number - 1].parent == parent)
            return number;

    if (!chains->first_free && ARRAY_PUSH(&chains->nodes, (ChainNode){0}) < 0)
        return 0;
    number = chains->first_free ?: (uint32_t)chains->nodes.count;
    chains->first_free = chains->nodes.items[number - 1].next;
    chains->nodes.items[number - 1] = (ChainNode){word, parent, TAKE(*bucket, number)};
    chains->used++;
    return number;
}

uint32_t chains_add_text(Chains *chains, const char *text) {
    uint32_t chain = 0;

    for (size_t at = 0, length = strlen(text); at < length; at += sizeof(uint64_t)) {
        uint64_t word = 0;

        memcpy(&word, text + at, MIN(length - at, sizeof(word)));
        if (!(chain = chains_extend(chains, chain, word)))
            break;
    }
    return chain;
}

void chains_mark(const Chains *chains, uint32_t chain, uint8_t *marks) {
    for (; chain && !marks[chain]; chain = chains->nodes.items[chain - 1].parent)
        marks[chain] = true;
}

void chains_sweep(Chains *chains, const uint8_t *marks) {
    chains->used = 0;
    for (size_t i = 0; i < chains->nodes.count; i++)
        if (marks[i + 1])
            chains->used++;
        else
            chains->nodes.items[i].parent = FREE_NODE;
    if (chains->buckets)
        relink(chains);
}

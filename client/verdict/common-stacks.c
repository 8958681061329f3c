#include "client/verdict/common-stacks.h"

#include "client/trace/history-names.h"
#include "common/hash.h"

typedef struct FrameKey {
    uint64_t parent;
    const void *owner; /* An image, or for code without one its process. */
    uint64_t place;
} FrameKey;

typedef struct CommonFrame {
    FrameKey key;
    uint32_t number;
    UT_hash_handle hh;
} CommonFrame;

int common_stacks_init(CommonStacks *stacks, const Trace *trace) {
    *stacks = (CommonStacks){trace, calloc(trace->links.count + 1, sizeof(*stacks->numbers))};
    return stacks->numbers ? 0 : -ENOMEM;
}

void common_stacks_clear(CommonStacks *stacks) {
    free(TAKE_PTR(stacks->numbers));
    HASH_FREE(stacks->frames);
    array_clear(&stacks->pending);
}

static FrameKey key_of(const CommonStacks *stacks, uint32_t chain, uint64_t time_ns) {
    const ChainLink *link = &stacks->trace->links.items[chain - 1];
    const TraceProcess *process = history_chain_owner(stacks->trace, chain);
    uint32_t parent = stacks->numbers[link->parent];

    if (link->word == FRAMES_SKIPPED || link->word == FRAMES_CUT_OFF ||
        is_runtime_frame(link->word))
        return (FrameKey){parent, NULL, link->word};

    const Region *region = address_space_find(process->space, link->word, time_ns);
    return region && region->image
               ? (FrameKey){parent, region->image, region->offset + (link->word - region->start)}
               : (FrameKey){parent, process, link->word};
}

int common_stacks_translate(CommonStacks *stacks, uint64_t time_ns, uint32_t *chain) {
    const ChainLink *links = stacks->trace->links.items;

    for (uint32_t at = *chain; at && !stacks->numbers[at]; at = links[at - 1].parent)
        if (ARRAY_PUSH(&stacks->pending, at) < 0)
            return -ENOMEM;

    while (stacks->pending.count > 0) {
        uint32_t at = stacks->pending.items[--stacks->pending.count];
        FrameKey key = key_of(stacks, at, time_ns);
        CommonFrame *frame = HASH_GET_OR_NEW(stacks->frames, key, &key);
        if (!frame)
            return -ENOMEM;

        stacks->numbers[at] = frame->number = frame->number ?: at;
    }
    *chain = stacks->numbers[*chain];
    return 0;
}

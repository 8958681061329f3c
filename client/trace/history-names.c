#include "client/trace/history-names.h"

#include <inttypes.h>

#include "client/trace/runtime-frames.h"
#include "common/text.h"

/* A link's frame, and the times between which its address held that code. */
typedef struct NamedLink {
    BacktraceFrame frame;
    uint64_t since_ns;
    uint64_t until_ns; /* 0 until it has been looked up. */
} NamedLink;

struct HistoryNames {
    Unwinder *unwinders; /* By process. */
    size_t unwinder_count;
    NamedLink links[]; /* As in the trace. */
};

void history_names_free(HistoryNames *names) {
    if (!names)
        return;

    for (size_t i = 0; i < names->unwinder_count; i++)
        unwinder_clear(&names->unwinders[i]);
    free(names->unwinders);
    free(names);
}

DEFINE_CLEANUP(HistoryNames *, history_names_free)

static HistoryNames *names_new(Trace *trace) {
    _cleanup_(history_names_freep) HistoryNames *names =
        calloc(1, sizeof(*names) + trace->links.count * sizeof(*names->links));

    if (!names || !(names->unwinders = calloc(trace->processes.count, sizeof(*names->unwinders))))
        return NULL;
    ARRAY_FOREACH(process, &trace->processes)
        if (unwinder_init(&names->unwinders[names->unwinder_count++], trace->symbols,
                          process->space, false) < 0)
            return NULL;
    return TAKE_PTR(names);
}

const TraceProcess *history_chain_owner(const Trace *trace, uint32_t chain) {
    size_t begun = chain ? ARRAY_COUNT_UP_TO(&trace->processes, chains_before, chain - 1) : 1;

    return &trace->processes.items[begun - 1];
}

static int look_up(const TraceProcess *process, Unwinder *unwinder, uint64_t word, uint64_t time_ns,
                   NamedLink *link) {
    const NamedWord *named = is_runtime_frame(word) ? runtime_frames_find(process, word) : NULL;

    if (named) {
        *link = (NamedLink){{word, .symbol = named->symbol}, 0, UINT64_MAX};
        return 0;
    }
    if (word == FRAMES_SKIPPED || is_runtime_frame(word)) {
        *link = (NamedLink){{.symbol = unwinder->skipped}, 0, UINT64_MAX};
        return 0;
    }

    unwinder->sites.time_ns = time_ns;
    const Site *site = sites_get(&unwinder->sites, word);
    if (!site)
        return -ENOMEM;

    const Region *region = site->region;
    *link = (NamedLink){unwinder_frame_at(unwinder, site, word), region ? region->since_ns : 0,
                        region ? region->until_ns : UINT64_MAX};
    return 0;
}

int history_name_stack(Trace *trace, uint32_t chain, uint64_t time_ns, Backtrace *stack) {
    const ChainLink *links = trace->links.items;

    if (!trace->history_names && !(trace->history_names = names_new(trace)))
        return -ENOMEM;

    const TraceProcess *process = history_chain_owner(trace, chain);
    Unwinder *unwinder = &trace->history_names->unwinders[process - trace->processes.items];
    stack->frames.count = 0;
    for (; chain && links[chain - 1].word != FRAMES_CUT_OFF &&
           stack->frames.count < UNWIND_MAX_FRAMES;
         chain = links[chain - 1].parent) {
        NamedLink *link = &trace->history_names->links[chain - 1];

        if (unlikely(time_ns < link->since_ns || time_ns >= link->until_ns) &&
            look_up(process, unwinder, links[chain - 1].word, time_ns, link) < 0)
            return -ENOMEM;
        if (ARRAY_PUSH(&stack->frames, link->frame) < 0)
            return -ENOMEM;
    }
    stack->complete = chain == 0 && stack->frames.count > 0;
    return 0;
}

ObjectKind history_object_kind(const Trace *trace, const WaitFacts *facts) {
    _cleanup_free_ char *name = facts->object ? history_name_object(trace, facts) : NULL;

    if (name && (skip_prefix(name, "tcp ") || skip_prefix(name, "socket:")))
        return OBJECT_CONNECTION;
    return name && (skip_prefix(name, "pipe:") || skip_prefix(name, "udp ")) ? OBJECT_ONE_WAY
                                                                             : OBJECT_OTHER;
}

uint64_t history_object_key(const Trace *trace, const WaitFacts *facts) {
    _cleanup_free_ char *name = facts->object ? history_name_object(trace, facts) : NULL;
    if (!name)
        return 0;

    /* Each process has an "[eventfd]" or a "[signalfd]" of its own under the same name. */
    if (strchr(name, '[') && history_object_kind(trace, facts) == OBJECT_OTHER)
        return facts->object;

    Checksum checksum = checksum_of((Bytes){(const uint8_t *)name, strlen(name)});
    checksum.text[2 * sizeof(uint64_t)] = '\0';
    return strtoull(checksum.text, NULL, 16);
}

SyscallName history_name_syscall(const WaitFacts *facts) {
    static const char *const names[] = {
#include "client/trace/syscall-names.h"
    };
    SyscallName name;

    if (facts->syscall < ELEMENTSOF(names) && names[facts->syscall])
        snprintf(name.text, sizeof(name.text), "%s", names[facts->syscall]);
    else
        snprintf(name.text, sizeof(name.text), "syscall %" PRIu32, facts->syscall);
    return name;
}

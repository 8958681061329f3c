#include "client/source/pt-split.h"

#include "client/decode/pt/pt-piece.h"
#include "client/decode/pt/pt-reader.h"
#include "client/source/splice.h"

#define PACKET_OVERFLOW ((Bytes){(const uint8_t[]){0x02, 0xf3}, 2})
#define PACKET_DISABLE ((Bytes){(const uint8_t[]){0x01}, 1})

/* One without bytes stands for a loss. */
struct Excerpt {
    uint64_t time_ns;
    size_t rank; /* Among those of equal time. */
    Bytes bytes;
    bool left_running; /* The next turn began while the kernel was being traced. */
    uint8_t prelude_size;
    uint8_t prelude[MAX_RESTATEMENT_BYTES];
};

typedef struct Splitter {
    PtReader reader;
    Schedule *schedule;
    Bytes part;
    size_t turn;
    Excerpt open;
    size_t begin, end; /* Of the open excerpt, which stops after its last branch. */
    uint64_t end_tsc;
    int result;
} Splitter;

static void splitter_clear(Splitter *splitter) {
    pt_reader_clear(&splitter->reader);
}

static uint64_t now_ns(const PtReader *reader) {
    return pt_time_ns(reader->manifest, reader->clock.tsc);
}

static int give(Share *share, Excerpt excerpt) {
    if (!share)
        return 0;

    _cleanup_free_ Excerpt *copy = malloc(sizeof(*copy));
    if (!copy || ARRAY_PUSH(share, copy) < 0)
        return -ENOMEM;

    excerpt.rank = share->count;
    *TAKE_PTR(copy) = excerpt;
    return 0;
}

static void close_excerpt(Splitter *splitter, bool left_running) {
    Excerpt *open = &splitter->open;

    open->bytes = (Bytes){splitter->part.data + splitter->begin, splitter->end - splitter->begin};
    open->left_running = left_running;
    if (open->bytes.size > 0 &&
        give(splitter->schedule->turns.items[splitter->turn].share, *open) < 0)
        splitter->result = -ENOMEM;
}

static void open_excerpt(Splitter *splitter, size_t turn, size_t begin) {
    splitter->turn = turn;
    splitter->open = (Excerpt){.time_ns = now_ns(&splitter->reader)};
    splitter->begin = splitter->end = begin;
}

static void extend_excerpt(Splitter *splitter) {
    splitter->end = splitter->reader.offset;
    splitter->end_tsc = splitter->reader.clock.tsc;
}

/* The turn to which packets belong if tracing starts now. */
static size_t starting_turn(const Splitter *splitter) {
    uint64_t time_ns = now_ns(&splitter->reader);
    size_t n = ARRAY_COUNT_UP_TO(&splitter->schedule->turns, earliest_ns, time_ns);

    return n > 0 ? n - 1 : 0;
}

/* The same if it has been on. */
static size_t running_turn(const Splitter *splitter) {
    uint64_t time_ns = now_ns(&splitter->reader);
    size_t n = ARRAY_COUNT_UP_TO(&splitter->schedule->turns, from_ns, time_ns);

    return MAX(n, splitter->turn + 1) - 1;
}

/* Begins after the packet just read, which gave an address. */
static void open_with_prelude(Splitter *splitter, size_t turn) {
    open_excerpt(splitter, turn, splitter->reader.offset);
    splitter->open.prelude_size = pt_reader_restate(&splitter->reader, splitter->open.prelude);
    if (splitter->open.prelude_size == 0)
        splitter->result = -ENOMEM;
}

static void enter_turn(Splitter *splitter, size_t turn, bool left_running) {
    if (turn == splitter->turn)
        return;

    close_excerpt(splitter, left_running);
    open_with_prelude(splitter, turn);
}

/* Threads change only in the kernel, so a turn begins where tracing does, or at a branch there. */
static int split_until(Splitter *splitter, size_t limit) {
    PtReader *reader = &splitter->reader;
    struct pt_packet packet;

    while (reader->offset < limit) {
        bool in_kernel = address_is_kernel(reader->ip);

        int status = pt_reader_next(reader, &packet);
        if (status < 0)
            return status;

        if (packet.type == ppt_tip_pge)
            enter_turn(splitter, starting_turn(splitter), false);
        else if (packet.type == ppt_tip && in_kernel)
            enter_turn(splitter, running_turn(splitter), true);
        if (reader->tracing || packet.type == ppt_tip_pgd || packet.type == ppt_ovf)
            extend_excerpt(splitter);
    }
    return 0;
}

/* Whether the open turn is still running at this PSB, which spares reading the packets before. */
static bool lasts_until(const Splitter *splitter, size_t psb) {
    const Schedule *schedule = splitter->schedule;
    PtReader ahead = splitter->reader;

    return psb < splitter->part.size && pt_reader_enter(&ahead, psb) >= 0 && ahead.tracing &&
           (splitter->turn + 1 == schedule->turns.count ||
            now_ns(&ahead) < schedule->turns.items[splitter->turn + 1].earliest_ns);
}

static void split_segment(Splitter *splitter, size_t psb, size_t next_psb) {
    PtReader *reader = &splitter->reader;
    bool skip = lasts_until(splitter, next_psb);
    int status = pt_reader_enter(reader, psb);

    if (status >= 0 && reader->tracing) {
        enter_turn(splitter, running_turn(splitter), true);
        extend_excerpt(splitter);
    }
    if (status >= 0 && !skip)
        status = split_until(splitter, next_psb);

    /* Damage is passed on, for the decoder to report. */
    if (skip || (status < 0 && status != -pte_eos))
        splitter->end = next_psb;
    splitter->end = MIN(splitter->end, next_psb);
    splitter->begin = MIN(splitter->begin, splitter->end);
}

/* Tells the threads of the turns from the end of the last part up to `end`, which is exclusive. */
static int give_losses(const Schedule *schedule, size_t end, uint64_t until_ns) {
    for (size_t i = schedule->reached; i < end; i++) {
        const Turn *turn = &schedule->turns.items[i];
        uint64_t from_ns = MAX(turn->from_ns, schedule->reached_ns);

        if (give(turn->share, (Excerpt){.time_ns = MIN(from_ns, until_ns)}) < 0)
            return -ENOMEM;
    }
    return 0;
}

int pt_split_finish(const Schedule *schedule, bool rest_is_lost) {
    if (!rest_is_lost && !schedule->broke_off)
        return 0;
    return give_losses(schedule, schedule->turns.count, UINT64_MAX);
}

static void open_part(Splitter *splitter, size_t psb) {
    const Schedule *schedule = splitter->schedule;
    bool tracing = pt_reader_enter(&splitter->reader, psb) >= 0 && splitter->reader.tracing;

    /* After an overflow, a decoder expects tracing to be enabled anew. */
    if (tracing && (schedule->begun || schedule->turns.count > 1))
        open_with_prelude(splitter, starting_turn(splitter));
    else
        open_excerpt(splitter, starting_turn(splitter), psb);

    if ((schedule->begun || psb > 0 || tracing) &&
        give_losses(schedule, splitter->turn + 1, splitter->open.time_ns) < 0)
        splitter->result = -ENOMEM;
}

int pt_split(const Manifest *manifest, Schedule *schedule, Bytes part) {
    size_t psb = pt_find_psb(part, 0);
    if (psb == part.size || schedule->turns.count == 0)
        return 0;

    _cleanup_(splitter_clear) Splitter splitter = {.schedule = schedule, .part = part};
    if (pt_reader_init(&splitter.reader, manifest, part) < 0)
        return -ENOMEM;

    open_part(&splitter, psb);

    for (size_t next; psb < part.size; psb = next) {
        next = pt_find_psb(part, psb + PSB_BYTES);
        split_segment(&splitter, psb, next);
    }
    close_excerpt(&splitter, false);

    schedule->begun = true;
    schedule->broke_off = splitter.reader.tracing;
    schedule->reached = MAX(schedule->reached, splitter.turn);
    schedule->reached_ns = pt_time_ns(manifest, splitter.end_tsc);
    return splitter.result;
}

static int compare_excerpts(const void *left, const void *right) {
    const Excerpt *a = *(Excerpt *const *)left, *b = *(Excerpt *const *)right;

    return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->rank, b->rank);
}

void share_sort(Share *share) {
    ARRAY_SORT(share, compare_excerpts);
}

int share_join(const Share *share, Trace *trace, Bytes *ret, uint64_t *ret_start_ns, Error *error) {
    _cleanup_(splice_clear) Splice stream = {0};
    bool begun = false, lost = false;

    ARRAY_FOREACH(each, share) {
        const Excerpt *excerpt = *each;

        if (excerpt->bytes.size == 0) {
            lost = begun;
            continue;
        }
        if (!TAKE(begun, true))
            *ret_start_ns = excerpt->time_ns;
        if (TAKE(lost, false))
            splice_copy(&stream, PACKET_OVERFLOW);
        splice_copy(&stream, (Bytes){excerpt->prelude, excerpt->prelude_size});
        splice_refer(&stream, excerpt->bytes);
        if (excerpt->left_running)
            splice_copy(&stream, PACKET_DISABLE);
    }
    return splice_finish(&stream, trace, ret, error);
}

void share_clear(Share *share) {
    ARRAY_FOREACH(excerpt, share)
        free(*excerpt);
    array_clear(share);
}

#include "client/source/pt-split.h"

#include "client/pt/pt-clock.h"
#include "client/pt/pt-config.h"
#include "client/pt/pt-piece.h"
#include "client/source/splice.h"

enum { MAX_PRELUDE_BYTES = 72, MTC_BITS = 8, MAX_MTC_PERIOD = 15, TSC_BITS = 56 };

/* Those that say nothing about where execution went. */
#define SILENT_PACKETS                                                               \
    (1U << ppt_pad | 1U << ppt_tsc | 1U << ppt_tma | 1U << ppt_mtc | 1U << ppt_cyc | \
     1U << ppt_cbr | 1U << ppt_mode | 1U << ppt_pip | 1U << ppt_vmcs)

#define PACKET_OVERFLOW ((Bytes){(const uint8_t[]){0x02, 0xf3}, 2})
#define PACKET_DISABLE ((Bytes){(const uint8_t[]){0x01}, 1})

/* One without bytes stands for a loss. */
struct Excerpt {
    uint64_t time_ns;
    size_t rank; /* Among those of equal time. */
    Bytes bytes;
    bool left_running; /* The next turn began while the kernel was being traced. */
    uint8_t prelude_size;
    uint8_t prelude[MAX_PRELUDE_BYTES];
};

/* The time of the last TSC or MTC packet, which is never ahead of the truth. */
typedef struct Clock {
    uint64_t tsc;
    uint64_t cycles; /* Since then. */
    bool has_tma;
    bool has_mtc;
    uint64_t tma_tsc; /* At the crystal tick before the TMA. */
    uint64_t ticks;   /* Of the crystal, since then. */
    uint32_t crystal; /* The low bits of its count. */
    uint16_t fast_counter;
    uint8_t bus_ratio;
} Clock;

/* What the packets so far have said. */
typedef struct Reader {
    const Manifest *manifest;
    struct pt_packet_decoder *packets;
    size_t offset; /* After the last packet. */
    Clock clock;
    struct pt_packet_mode_exec mode;
    uint64_t ip;
    bool tracing;
    bool in_psb;
} Reader;

typedef struct Splitter {
    Reader reader;
    Schedule *schedule;
    Bytes part;
    size_t turn;
    Excerpt open;
    size_t begin, end; /* Of the open excerpt, which stops after its last branch. */
    uint64_t end_tsc;
    int result;
} Splitter;

DEFINE_CLEANUP(struct pt_packet_decoder *, pt_pkt_free_decoder)
DEFINE_CLEANUP(struct pt_encoder *, pt_free_encoder)

static void take_mtc(Clock *clock, const PtSettings *settings, uint8_t payload) {
    uint32_t period = MIN(settings->mtc_period, (uint32_t)MAX_MTC_PERIOD);
    uint32_t crystal = (uint32_t)payload << period, mask = (1U << (period + MTC_BITS)) - 1;

    if (!clock->has_tma || settings->tsc_art_denominator == 0)
        return;

    /* A TMA tells only 16 bits of the count. */
    clock->ticks += (crystal - clock->crystal) & (clock->has_mtc ? mask : mask & UINT16_MAX);
    clock->tsc =
        clock->tma_tsc + clock->ticks * settings->tsc_art_numerator / settings->tsc_art_denominator;
    clock->crystal = crystal;
    clock->cycles = clock->fast_counter = 0;
    clock->has_mtc = true;
}

static uint64_t expand_ip(uint64_t last, const struct pt_packet_ip *packet) {
    switch (packet->ipc) {
    case pt_ipc_update_16:
        return last >> 16 << 16 | packet->ip;
    case pt_ipc_update_32:
        return last >> 32 << 32 | packet->ip;
    case pt_ipc_update_48:
        return last >> 48 << 48 | packet->ip;
    case pt_ipc_sext_48:
        return (uint64_t)((int64_t)(packet->ip << 16) >> 16);
    case pt_ipc_full:
        return packet->ip;
    default:
        return last;
    }
}

static void take_timing(Clock *clock, const PtSettings *settings, const struct pt_packet *packet) {
    switch (packet->type) {
    case ppt_tsc:
        *clock = (Clock){packet->payload.tsc.tsc, .bus_ratio = clock->bus_ratio};
        break;
    case ppt_tma:
        clock->has_tma = true;
        clock->crystal = packet->payload.tma.ctc;
        clock->fast_counter = packet->payload.tma.fc;
        clock->tma_tsc = clock->tsc - clock->fast_counter;
        break;
    case ppt_mtc:
        take_mtc(clock, settings, packet->payload.mtc.ctc);
        break;
    case ppt_cyc:
        clock->cycles += packet->payload.cyc.value;
        break;
    case ppt_cbr:
        clock->bus_ratio = packet->payload.cbr.ratio;
        break;
    default:
        break;
    }
}

static int read_packet(Reader *reader, struct pt_packet *packet) {
    int size = pt_pkt_next(reader->packets, packet, sizeof(*packet));
    if (size < 0)
        return size;

    reader->offset += (size_t)size;
    switch (packet->type) {
    case ppt_psb:
    case ppt_ovf:
        reader->in_psb = packet->type == ppt_psb;
        reader->tracing = false;
        reader->ip = 0;
        break;
    case ppt_psbend:
        reader->in_psb = false;
        break;
    case ppt_tip:
    case ppt_tip_pge:
    case ppt_tip_pgd:
    case ppt_fup:
        reader->tracing = packet->type != ppt_tip_pgd;
        reader->ip = expand_ip(reader->ip, &packet->payload.ip);
        break;
    case ppt_mode:
        if (packet->payload.mode.leaf == pt_mol_exec)
            reader->mode = packet->payload.mode.bits.exec;
        break;
    default:
        take_timing(&reader->clock, &reader->manifest->pt, packet);
    }
    return 0;
}

/* Reads a PSB and what belongs to it. */
static int read_header(Reader *reader, size_t psb) {
    struct pt_packet packet;
    int status = pt_pkt_sync_set(reader->packets, psb);

    reader->offset = psb;
    if (status >= 0)
        status = read_packet(reader, &packet);
    while (status >= 0 && reader->in_psb) {
        status = read_packet(reader, &packet);
        if (status >= 0 && packet.type == ppt_psb)
            return -pte_bad_context;
    }
    return status;
}

static bool enabling_follows(Reader reader, size_t psb) {
    struct pt_packet packet;

    for (int status = read_header(&reader, psb); status >= 0;) {
        status = read_packet(&reader, &packet);
        if (status >= 0 && !(SILENT_PACKETS >> packet.type & 1))
            return packet.type == ppt_tip_pge;
    }
    return false;
}

/* By erratum BDM70, a PSB just before tracing is enabled can claim that it is on already. */
static int read_psb(Reader *reader, size_t psb) {
    bool off = enabling_follows(*reader, psb);
    int status = read_header(reader, psb);

    reader->tracing &= !off;
    return status;
}

static uint64_t now_ns(const Reader *reader) {
    return pt_time_ns(reader->manifest, reader->clock.tsc);
}

static bool is_kernel(uint64_t ip) {
    return (int64_t)ip < 0;
}

/* Packets that take a decoder to where the reader is, with tracing just enabled. */
static int write_prelude(Excerpt *excerpt, const Reader *reader) {
    const Clock *clock = &reader->clock;
    const struct {
        bool wanted;
        struct pt_packet packet;
    } steps[] = {
        {true, {ppt_psb}},
        {true, {ppt_tsc, .payload.tsc = {clock->tsc & ((UINT64_C(1) << TSC_BITS) - 1)}}},
        {clock->has_tma, {ppt_tma, .payload.tma = {clock->crystal, clock->fast_counter}}},
        {clock->bus_ratio != 0, {ppt_cbr, .payload.cbr = {clock->bus_ratio}}},
        {true, {ppt_psbend}},
        /* Outside a PSB, it keeps libipt from gauging the cycle rate across the thread's absence.
         */
        {clock->bus_ratio != 0, {ppt_cbr, .payload.cbr = {clock->bus_ratio}}},
        {clock->cycles != 0, {ppt_cyc, .payload.cyc = {clock->cycles}}},
        {true, {ppt_mode, .payload.mode = {pt_mol_exec, .bits.exec = reader->mode}}},
        {true, {ppt_tip_pge, .payload.ip = {pt_ipc_full, reader->ip}}},
    };
    struct pt_config config =
        pt_config_for(reader->manifest, (Bytes){excerpt->prelude, sizeof(excerpt->prelude)});
    _cleanup_(pt_free_encoderp) struct pt_encoder *encoder = pt_alloc_encoder(&config);
    if (!encoder)
        return -ENOMEM;

    for (size_t i = 0; i < ELEMENTSOF(steps); i++) {
        int size = steps[i].wanted ? pt_enc_next(encoder, &steps[i].packet) : 0;

        excerpt->prelude_size += MAX(size, 0);
    }
    return 0;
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
    if (write_prelude(&splitter->open, &splitter->reader) < 0)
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
    Reader *reader = &splitter->reader;
    struct pt_packet packet;

    while (reader->offset < limit) {
        bool in_kernel = is_kernel(reader->ip);

        int status = read_packet(reader, &packet);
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
    Reader ahead = splitter->reader;

    return psb < splitter->part.size && read_psb(&ahead, psb) >= 0 && ahead.tracing &&
           (splitter->turn + 1 == schedule->turns.count ||
            now_ns(&ahead) < schedule->turns.items[splitter->turn + 1].earliest_ns);
}

static void split_segment(Splitter *splitter, size_t psb, size_t next_psb) {
    Reader *reader = &splitter->reader;
    bool skip = lasts_until(splitter, next_psb);
    int status = read_psb(reader, psb);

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
    bool tracing = read_psb(&splitter->reader, psb) >= 0 && splitter->reader.tracing;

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

    struct pt_config config = pt_config_for(manifest, part);
    _cleanup_(pt_pkt_free_decoderp) struct pt_packet_decoder *packets =
        pt_pkt_alloc_decoder(&config);
    if (!packets)
        return -ENOMEM;

    Splitter splitter = {{manifest, packets, .mode.csl = 1}, schedule, part};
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

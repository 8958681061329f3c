#include "client/decode/pt/pt-crew.h"

#include "client/decode/pt/pt-decoder.h"
#include "client/decode/pt/pt-fast.h"
#include "client/decode/pt/pt-libipt.h"
#include "common/lock.h"

enum {
    MAX_HANDS = 8, /* More would only wait for the stack builder. */
    SLOTS_PER_HAND = 2,
    BYTES_WORTH_A_THREAD = 16 * 1024,
};

typedef struct Hand {
    Crew *crew;
    pthread_t thread;
    Buffer scratch;
    Graph graph;
    CodeImage image;
    PtFlow flow;
} Hand;

typedef struct Slot {
    Piece piece;
    PieceEvents events;
    int result;
    bool decoded;
} Slot;

struct Crew {
    Trace *trace;
    ARRAY(Hand *) hands; /* The first is the caller's. */
    Slot slots[MAX_HANDS * SLOTS_PER_HAND];
    const TraceThread *thread;
    size_t n_slots;

    pthread_mutex_t lock; /* Over the rest, and each slot's `decoded`. */
    pthread_cond_t slot_freed;
    pthread_cond_t slot_decoded;
    size_t next_psb;
    size_t claimed; /* Pieces so far. Number i has slot i % n_slots. */
    size_t joined;
};

static void hand_free(Hand *hand) {
    code_image_clear(&hand->image);
    graph_clear(&hand->graph);
    array_clear(&hand->scratch);
    free(hand);
}

DEFINE_CLEANUP(Hand *, hand_free)
DEFINE_CLEANUP(Crew *, crew_free)

static int add_hand(Crew *crew, bool timed) {
    _cleanup_(hand_freep) Hand *hand = calloc(1, sizeof(*hand));

    if (!hand || pt_flow_init(&hand->flow, crew->trace, timed) < 0 ||
        code_image_init(&hand->image, &hand->flow.code) < 0 || ARRAY_RESERVE(&crew->hands, 1) < 0)
        return -ENOMEM;

    hand->crew = crew;
    crew->hands.items[crew->hands.count++] = TAKE_PTR(hand);
    return 0;
}

int crew_new(Trace *trace, bool timed, Crew **ret) {
    size_t n_hands = MIN(decode_options_jobs(&trace->options), (uint32_t)MAX_HANDS);
    _cleanup_(crew_freep) Crew *crew = malloc(sizeof(*crew));
    if (!crew)
        return -ENOMEM;

    *crew = (Crew){
        .trace = trace,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .slot_freed = PTHREAD_COND_INITIALIZER,
        .slot_decoded = PTHREAD_COND_INITIALIZER,
    };
    while (crew->hands.count < n_hands)
        if (add_hand(crew, timed) < 0)
            return -ENOMEM;

    /* Only the pages that get used cost memory. */
    for (size_t i = 0; i < n_hands * SLOTS_PER_HAND; i++) {
        crew->slots[i].events.items = malloc(PIECE_MAX_EVENTS * sizeof(FlowEvent));
        if (!crew->slots[i].events.items)
            return -ENOMEM;
    }
    *ret = TAKE_PTR(crew);
    return 0;
}

void crew_free(Crew *crew) {
    ARRAY_FOREACH(hand, &crew->hands)
        hand_free(*hand);
    array_clear(&crew->hands);
    for (size_t i = 0; i < ELEMENTSOF(crew->slots); i++)
        free(crew->slots[i].events.items);
    free(crew);
}

const PtFlow *crew_flow(const Crew *crew) {
    return &crew->hands.items[0]->flow;
}

static int decode_piece(Hand *hand, Slot *slot, PieceSpill *spill) {
    Trace *trace = hand->crew->trace;
    AddressSpace *space = hand->crew->thread->space;
    Bytes packets;

    if (pt_piece_prepare(&slot->piece, &hand->scratch, &packets) < 0)
        return -ENOMEM;

    pt_flow_begin(&hand->flow, space, &slot->piece, &slot->events, spill);
    if (pt_has_fast_path(trace) && pt_fast_decode(&hand->flow, &hand->graph, packets))
        return 0;

    trace->pt_slow_bytes += slot->piece.bytes.size;
    pt_libipt_decode(&hand->flow, &hand->image, packets);
    return hand->flow.result;
}

static bool all_claimed(const Crew *crew) {
    return crew->next_psb == crew->thread->pt.size;
}

/* Decodes the next piece, if it has a slot. Call it with the lock, which it lets go meanwhile. */
static bool work(Hand *hand) {
    Crew *crew = hand->crew;

    if (all_claimed(crew) || crew->claimed - crew->joined == crew->n_slots)
        return false;

    Slot *slot = &crew->slots[crew->claimed++ % crew->n_slots];
    slot->decoded = false;
    slot->piece = pt_piece_at(crew->thread->pt, crew->next_psb);
    crew->next_psb += slot->piece.bytes.size;

    pthread_mutex_unlock(&crew->lock);
    slot->result = decode_piece(hand, slot, NULL);
    pthread_mutex_lock(&crew->lock);

    slot->decoded = true;
    pthread_cond_signal(&crew->slot_decoded);
    return true;
}

static void *run_hand(void *argument) {
    Hand *hand = argument;
    Crew *crew = hand->crew;
    LOCK_SCOPE(&crew->lock);

    while (!all_claimed(crew))
        if (!work(hand))
            pthread_cond_wait(&crew->slot_freed, &crew->lock);
    return NULL;
}

/* The caller lends a hand while it waits. NULL after the last piece. */
static Slot *await_slot(Crew *crew) {
    Slot *slot = &crew->slots[crew->joined % crew->n_slots];
    LOCK_SCOPE(&crew->lock);

    while (crew->claimed == crew->joined || !slot->decoded) {
        if (crew->claimed == crew->joined && all_claimed(crew))
            return NULL;
        if (!work(crew->hands.items[0]))
            pthread_cond_wait(&crew->slot_decoded, &crew->lock);
    }
    return slot;
}

static void release_slot(Crew *crew) {
    LOCK_SCOPE(&crew->lock);
    crew->joined++;
    pthread_cond_signal(&crew->slot_freed);
}

static void dismiss(Crew *crew) {
    LOCK_SCOPE(&crew->lock);
    crew->next_psb = crew->thread->pt.size;
    pthread_cond_broadcast(&crew->slot_freed);
}

static int join_pieces(Crew *crew, Join *join) {
    for (Slot *slot; (slot = await_slot(crew)); release_slot(crew)) {
        join_begin_piece(join, &slot->piece);

        /* Now that it is the piece's turn, its events need not all be held. */
        int r = slot->result == -E2BIG ? decode_piece(crew->hands.items[0], slot, &join->spill)
                                       : slot->result;
        if (r >= 0)
            r = join_end_piece(join, &slot->piece, &slot->events);
        if (r < 0)
            return r;
        progress_update(&crew->trace->progress,
                        (uint64_t)(slot->piece.bytes.data - crew->thread->pt.data));
    }
    return 0;
}

int crew_decode(Crew *crew, const TraceThread *thread, Join *join) {
    size_t wanted = MIN(crew->hands.count, 1 + thread->pt.size / BYTES_WORTH_A_THREAD), started = 1;
    Hand **hands = crew->hands.items;

    crew->thread = thread;
    crew->n_slots = wanted > 1 ? wanted * SLOTS_PER_HAND : 1;
    crew->next_psb = pt_find_psb(thread->pt, 0);
    crew->claimed = crew->joined = 0;
    while (started < wanted &&
           pthread_create(&hands[started]->thread, NULL, run_hand, hands[started]) == 0)
        started++;

    int r = join_pieces(crew, join);

    dismiss(crew);
    while (--started > 0)
        pthread_join(hands[started]->thread, NULL);
    return r;
}

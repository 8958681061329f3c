#include "client/decode/pt/pt-pool.h"

#include "client/decode/pt/pt-decoder.h"
#include "client/decode/pt/pt-fast.h"
#include "client/decode/pt/pt-kernel.h"
#include "client/decode/pt/pt-libipt.h"
#include "common/lock.h"
#include "common/pages.h"

#define SLOT_BYTES (PIECE_MAX_EVENTS * sizeof(FlowEvent))

enum {
    MAX_WORKERS = 8, /* More would only wait for the stack builder. */
    SLOTS_PER_WORKER = 2,
    BYTES_WORTH_A_THREAD = 16 * 1024,
};

typedef struct Worker {
    PtPool *pool;
    pthread_t thread;
    Buffer scratch;
    Graph graph;
    CodeImage image;
    PtFlow flow;
} Worker;

typedef struct Slot {
    Piece piece;
    PieceEvents events;
    int result;
    bool decoded;
} Slot;

struct PtPool {
    Trace *trace;
    ARRAY(Worker *) workers; /* The first is the caller's. */
    Slot slots[MAX_WORKERS * SLOTS_PER_WORKER];
    Mismatches mismatches;
    AddressSpace *space;
    Bytes stream;
    size_t n_slots;

    pthread_mutex_t lock; /* Over the rest, and each slot's `decoded`. */
    pthread_cond_t slot_freed;
    pthread_cond_t slot_decoded;
    size_t next_psb;
    size_t claimed; /* Pieces so far. Number i has slot i % n_slots. */
    size_t joined;
};

static void worker_free(Worker *worker) {
    code_image_clear(&worker->image);
    graph_clear(&worker->graph);
    array_clear(&worker->scratch);
    free(worker);
}

DEFINE_CLEANUP(Worker *, worker_free)
DEFINE_CLEANUP(PtPool *, pt_pool_free)

static int add_worker(PtPool *pool, const Manifest *manifest, bool timed) {
    _cleanup_(worker_freep) Worker *worker = calloc(1, sizeof(*worker));

    if (!worker ||
        pt_flow_init(&worker->flow, pool->trace, manifest, timed, &pool->mismatches) < 0 ||
        code_image_init(&worker->image, &worker->flow.code) < 0 ||
        ARRAY_RESERVE(&pool->workers, 1) < 0)
        return -ENOMEM;

    worker->pool = pool;
    pool->workers.items[pool->workers.count++] = TAKE_PTR(worker);
    return 0;
}

int pt_pool_new(Trace *trace, const Manifest *manifest, bool timed, PtPool **ret) {
    size_t n_workers = MIN(decode_options_jobs(&trace->options), (uint32_t)MAX_WORKERS);
    _cleanup_(pt_pool_freep) PtPool *pool = malloc(sizeof(*pool));
    if (!pool)
        return -ENOMEM;

    *pool = (PtPool){
        .trace = trace,
        .mismatches = MISMATCHES_INIT,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .slot_freed = PTHREAD_COND_INITIALIZER,
        .slot_decoded = PTHREAD_COND_INITIALIZER,
    };
    while (pool->workers.count < n_workers)
        if (add_worker(pool, manifest, timed) < 0)
            return -ENOMEM;

    for (size_t i = 0; i < n_workers * SLOTS_PER_WORKER; i++) {
        pool->slots[i].events.items = pages_new(SLOT_BYTES);
        if (!pool->slots[i].events.items)
            return -ENOMEM;
    }
    *ret = TAKE_PTR(pool);
    return 0;
}

void pt_pool_free(PtPool *pool) {
    ARRAY_FOREACH(worker, &pool->workers)
        worker_free(*worker);
    array_clear(&pool->workers);
    mismatches_clear(&pool->mismatches);
    for (size_t i = 0; i < ELEMENTSOF(pool->slots); i++)
        pages_free(pool->slots[i].events.items, SLOT_BYTES);
    free(pool);
}

const PtFlow *pt_pool_flow(const PtPool *pool) {
    return &pool->workers.items[0]->flow;
}

static int decode_piece(Worker *worker, Slot *slot, PieceSpill *spill) {
    Trace *trace = worker->pool->trace;
    AddressSpace *space = worker->pool->space;
    Bytes packets;

    if (pt_piece_prepare(&slot->piece, &worker->scratch, &packets) < 0 ||
        (trace->kernel_lacks_code && pt_remove_kernel(worker->flow.manifest, &packets) < 0))
        return -ENOMEM;

    pt_flow_begin(&worker->flow, space, &slot->piece, &slot->events, spill);
    if (pt_has_fast_path(trace) && pt_fast_decode(&worker->flow, &worker->graph, packets))
        return 0;

    trace->slow_path_bytes += slot->piece.bytes.size;
    pt_libipt_decode(&worker->flow, &worker->image, packets);
    return worker->flow.result;
}

static bool all_claimed(const PtPool *pool) {
    return pool->next_psb == pool->stream.size;
}

/* Decodes the next piece, if it has a slot. Call it with the lock, which it lets go meanwhile. */
static bool work(Worker *worker) {
    PtPool *pool = worker->pool;

    if (all_claimed(pool) || pool->claimed - pool->joined == pool->n_slots)
        return false;

    Slot *slot = &pool->slots[pool->claimed++ % pool->n_slots];
    slot->decoded = false;
    slot->piece = pt_piece_at(pool->stream, pool->next_psb);
    pool->next_psb += slot->piece.bytes.size;

    pthread_mutex_unlock(&pool->lock);
    slot->result = decode_piece(worker, slot, NULL);
    pthread_mutex_lock(&pool->lock);

    slot->decoded = true;
    pthread_cond_signal(&pool->slot_decoded);
    return true;
}

static void *run_worker(void *argument) {
    Worker *worker = argument;
    PtPool *pool = worker->pool;
    LOCK_SCOPE(&pool->lock);

    while (!all_claimed(pool))
        if (!work(worker))
            pthread_cond_wait(&pool->slot_freed, &pool->lock);
    return NULL;
}

/* The caller decodes too while it waits. NULL after the last piece. */
static Slot *await_slot(PtPool *pool) {
    Slot *slot = &pool->slots[pool->joined % pool->n_slots];
    LOCK_SCOPE(&pool->lock);

    while (pool->claimed == pool->joined || !slot->decoded) {
        if (pool->claimed == pool->joined && all_claimed(pool))
            return NULL;
        if (!work(pool->workers.items[0]))
            pthread_cond_wait(&pool->slot_decoded, &pool->lock);
    }
    return slot;
}

static void release_slot(PtPool *pool) {
    LOCK_SCOPE(&pool->lock);
    pool->joined++;
    pthread_cond_signal(&pool->slot_freed);
}

static void stop_workers(PtPool *pool) {
    LOCK_SCOPE(&pool->lock);
    pool->next_psb = pool->stream.size;
    pthread_cond_broadcast(&pool->slot_freed);
}

static int join_pieces(PtPool *pool, Join *join) {
    for (Slot *slot; (slot = await_slot(pool)); release_slot(pool)) {
        join_begin_piece(join, &slot->piece);

        /* Now that it is the piece's turn, its events need not all be held. */
        int r = slot->result == -E2BIG ? decode_piece(pool->workers.items[0], slot, &join->spill)
                                       : slot->result;
        if (r >= 0)
            r = join_end_piece(join, &slot->piece, &slot->events);
        if (r < 0)
            return r;
        progress_update(&pool->trace->progress,
                        (uint64_t)(slot->piece.bytes.data - pool->stream.data));
    }
    return 0;
}

int pt_pool_decode(PtPool *pool, const TraceThread *thread, Join *join) {
    Bytes stream = thread_stream(thread, PT_FILE);
    size_t wanted = MIN(pool->workers.count, 1 + stream.size / BYTES_WORTH_A_THREAD), started = 1;
    Worker **workers = pool->workers.items;

    pool->space = thread->space;
    pool->stream = stream;
    pool->n_slots = wanted > 1 ? wanted * SLOTS_PER_WORKER : 1;
    pool->next_psb = pt_find_psb(stream, 0);
    pool->claimed = pool->joined = 0;
    while (started < wanted &&
           pthread_create(&workers[started]->thread, NULL, run_worker, workers[started]) == 0)
        started++;

    int r = join_pieces(pool, join);

    stop_workers(pool);
    while (--started > 0)
        pthread_join(workers[started]->thread, NULL);
    return r < 0 ? r : mismatches_warn(&pool->mismatches, &pool->trace->warnings);
}

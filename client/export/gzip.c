/*
 * Each buffer is deflated on its own and ends on a byte, so any thread can take any buffer and the
 * results need only be written in order. That costs 3% in size, and the bytes do not depend on the
 * number of threads.
 */
#include "client/export/gzip.h"

#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>

#include "common/io.h"
#include "common/lock.h"

#define MAX_HELD_BYTES (128 * MIB)

enum { QUEUE_LENGTH = 4 };

/* What a gzip file says at its end about the plain bytes. */
typedef struct Digest {
    uint32_t crc;
    uint64_t size;
} Digest;

typedef struct Deflater {
    struct isal_zstream stream;
    uint8_t workspace[ISAL_DEF_LVL1_DEFAULT];
} Deflater;

typedef struct Chunk {
    Buffer plain;
    Buffer packed;
    bool last;
    bool done;
    int result;
} Chunk;

struct Gzip {
    int fd;
    uint64_t *bytes_written;
    Digest digest;
    bool holding;
    bool held_too_much;
    Buffer held;
    Digest held_digest;
    size_t written; /* Chunks so far. Number i is in queue[i % QUEUE_LENGTH]. */
    bool threaded;
    pthread_t thread;
    Deflater callers, threads;

    pthread_mutex_t lock; /* Over the rest, and each chunk's `done`. */
    pthread_cond_t changed;
    Chunk queue[QUEUE_LENGTH];
    size_t queued;
    size_t claimed;
    bool closed;
};

static int deflate_chunk(Deflater *deflater, Chunk *chunk) {
    struct isal_zstream *stream = &deflater->stream;
    size_t size = TAKE(chunk->plain.count, 0);

    if (ARRAY_RESERVE(&chunk->packed, size + size / 16 + KIB) < 0)
        return -ENOMEM;

    isal_deflate_stateless_init(stream);
    stream->level = 1;
    stream->level_buf = deflater->workspace;
    stream->level_buf_size = sizeof(deflater->workspace);
    stream->flush = chunk->last ? NO_FLUSH : FULL_FLUSH;
    stream->end_of_stream = chunk->last;
    stream->next_in = chunk->plain.items ?: deflater->workspace;
    stream->avail_in = (uint32_t)size;
    stream->next_out = chunk->packed.items;
    stream->avail_out = (uint32_t)chunk->packed.capacity;
    if (isal_deflate_stateless(stream) != COMP_OK)
        return -EINVAL;

    chunk->packed.count = stream->total_out;
    return 0;
}

/* Deflates the next chunk, if there is one. Call it with the lock, which it lets go meanwhile. */
static bool work(Gzip *gzip, Deflater *deflater) {
    if (gzip->claimed == gzip->queued)
        return false;

    Chunk *chunk = &gzip->queue[gzip->claimed++ % QUEUE_LENGTH];
    pthread_mutex_unlock(&gzip->lock);
    chunk->result = deflate_chunk(deflater, chunk);
    pthread_mutex_lock(&gzip->lock);

    chunk->done = true;
    pthread_cond_signal(&gzip->changed);
    return true;
}

static void *run_thread(void *argument) {
    Gzip *gzip = argument;
    LOCK_SCOPE(&gzip->lock);

    while (!gzip->closed)
        if (!work(gzip, &gzip->threads))
            pthread_cond_wait(&gzip->changed, &gzip->lock);
    return NULL;
}

int gzip_new(int fd, bool threaded, uint64_t *bytes_written, Gzip **ret) {
    Gzip *gzip = calloc(1, sizeof(*gzip));
    if (!gzip)
        return -ENOMEM;

    gzip->fd = fd;
    gzip->bytes_written = bytes_written;
    pthread_mutex_init(&gzip->lock, NULL);
    pthread_cond_init(&gzip->changed, NULL);
    gzip->threaded = threaded && pthread_create(&gzip->thread, NULL, run_thread, gzip) == 0;
    *ret = gzip;
    return 0;
}

void gzip_free(Gzip *gzip) {
    if (!gzip)
        return;

    if (gzip->threaded) {
        pthread_mutex_lock(&gzip->lock);
        gzip->closed = true;
        pthread_cond_signal(&gzip->changed);
        pthread_mutex_unlock(&gzip->lock);
        pthread_join(gzip->thread, NULL);
    }
    for (size_t i = 0; i < QUEUE_LENGTH; i++) {
        array_clear(&gzip->queue[i].plain);
        array_clear(&gzip->queue[i].packed);
    }
    array_clear(&gzip->held);
    free(gzip);
}

static int put(Gzip *gzip, const void *data, size_t size) {
    if (gzip->holding) {
        gzip->held_too_much = gzip->held_too_much || gzip->held.count + size > MAX_HELD_BYTES ||
                              buffer_append(&gzip->held, data, size) < 0;
        return 0;
    }
    *gzip->bytes_written += size;
    return write_all(gzip->fd, data, size);
}

static void enqueue(Gzip *gzip, Buffer *buffer, bool last) {
    Chunk *chunk = &gzip->queue[gzip->queued % QUEUE_LENGTH];
    Digest *digest = gzip->holding ? &gzip->held_digest : &gzip->digest;

    digest->crc = crc32_gzip_refl(digest->crc, buffer->items, buffer->count);
    digest->size += buffer->count;
    *buffer = TAKE(chunk->plain, *buffer);
    chunk->last = last;

    LOCK_SCOPE(&gzip->lock);
    chunk->done = false;
    gzip->queued++;
    pthread_cond_signal(&gzip->changed);
}

/* The caller lends a hand while it waits. */
static Chunk *await_oldest(Gzip *gzip) {
    Chunk *chunk = &gzip->queue[gzip->written++ % QUEUE_LENGTH];
    LOCK_SCOPE(&gzip->lock);

    while (!chunk->done)
        if (!work(gzip, &gzip->callers))
            pthread_cond_wait(&gzip->changed, &gzip->lock);
    return chunk;
}

/* Returns when at most `most_waiting` chunks are still to be written. */
static int pass_on(Gzip *gzip, Buffer *buffer, bool last, size_t most_waiting) {
    static const uint8_t header[] = {0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff};
    int r = gzip->queued == 0 ? put(gzip, header, sizeof(header)) : 0;

    enqueue(gzip, buffer, last);
    while (gzip->queued - gzip->written > most_waiting) {
        Chunk *chunk = await_oldest(gzip);
        size_t size = TAKE(chunk->packed.count, 0);

        r = r ?: chunk->result ?: put(gzip, chunk->packed.items, size);
    }
    return r;
}

int gzip_write(Gzip *gzip, Buffer *buffer, bool last) {
    int r = pass_on(gzip, buffer, last, gzip->threaded && !last ? QUEUE_LENGTH - 1 : 0);
    uint32_t trailer[] = {gzip->digest.crc, (uint32_t)gzip->digest.size};

    return r >= 0 && last ? put(gzip, trailer, sizeof(trailer)) : r;
}

int gzip_hold(Gzip *gzip, Buffer *buffer) {
    int r = pass_on(gzip, buffer, false, 0);

    gzip->holding = true;
    return r;
}

void gzip_discard(Gzip *gzip) {
    while (gzip->written < gzip->queued)
        await_oldest(gzip)->packed.count = 0;
    gzip->holding = gzip->held_too_much = false;
    gzip->held_digest = (Digest){0};
    array_clear(&gzip->held);
}

int gzip_set_aside(Gzip *gzip, Buffer *buffer) {
    int r = pass_on(gzip, buffer, false, 0);

    gzip->holding = false;
    if (r < 0 || !gzip->held_too_much)
        return r;

    gzip_discard(gzip);
    return -ENOBUFS;
}

/* Multiplies polynomials modulo that of CRC-32. The top bit stands for x^0. */
static uint32_t multiply(uint32_t a, uint32_t b) {
    const uint32_t polynomial = 0xedb88320;
    uint32_t product = 0;

    for (; a != 0; a <<= 1, b = b >> 1 ^ (b & 1 ? polynomial : 0))
        product ^= a >> 31 ? b : 0;
    return product;
}

/* Each byte that follows multiplies the first part's CRC by x^8. */
static Digest concatenate(Digest first, Digest second) {
    uint32_t factor = UINT32_C(1) << (31 - 8);

    for (uint64_t size = second.size; size > 0; size /= 2, factor = multiply(factor, factor))
        if (size % 2 == 1)
            first.crc = multiply(first.crc, factor);
    return (Digest){first.crc ^ second.crc, first.size + second.size};
}

int gzip_release(Gzip *gzip, Buffer *buffer) {
    int r = pass_on(gzip, buffer, false, 0) ?: put(gzip, gzip->held.items, gzip->held.count);

    gzip->digest = concatenate(gzip->digest, gzip->held_digest);
    gzip_discard(gzip);
    return r;
}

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

enum { QUEUE_LENGTH = 4 };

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
    struct {
        uint32_t crc;
        uint32_t size;
    } trailer;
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
    free(gzip);
}

static int put(Gzip *gzip, const void *data, size_t size) {
    *gzip->bytes_written += size;
    return write_all(gzip->fd, data, size);
}

static void enqueue(Gzip *gzip, Buffer *buffer, bool last) {
    Chunk *chunk = &gzip->queue[gzip->queued % QUEUE_LENGTH];

    gzip->trailer.crc = crc32_gzip_refl(gzip->trailer.crc, buffer->items, buffer->count);
    gzip->trailer.size += (uint32_t)buffer->count;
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

int gzip_write(Gzip *gzip, Buffer *buffer, bool last) {
    static const uint8_t header[] = {0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff};
    size_t most_waiting = gzip->threaded && !last ? QUEUE_LENGTH - 1 : 0;
    int r = gzip->queued == 0 ? put(gzip, header, sizeof(header)) : 0;

    enqueue(gzip, buffer, last);
    while (gzip->queued - gzip->written > most_waiting) {
        Chunk *chunk = await_oldest(gzip);
        size_t size = TAKE(chunk->packed.count, 0);

        r = r ?: chunk->result ?: put(gzip, chunk->packed.items, size);
    }
    return r >= 0 && last ? put(gzip, &gzip->trailer, sizeof(gzip->trailer)) : r;
}

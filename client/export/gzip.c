#include "client/export/gzip.h"

#include <isa-l/igzip_lib.h>

#include "common/io.h"
#include "common/lock.h"

enum { QUEUE_LENGTH = 4 };

struct Gzip {
    int fd;
    bool threaded;
    pthread_t thread;
    uint64_t *bytes_written;
    struct isal_zstream stream;
    uint8_t workspace[ISAL_DEF_LVL1_DEFAULT];
    uint8_t packed[128 * KIB];

    pthread_mutex_t lock; /* Over the rest. */
    pthread_cond_t changed;
    Buffer queue[QUEUE_LENGTH];
    size_t queued; /* Buffers so far. Number i is in queue[i % QUEUE_LENGTH]. */
    size_t packed_count;
    bool closed;
    int result;
};

static int pack(Gzip *gzip, Buffer *buffer, bool last) {
    struct isal_zstream *stream = &gzip->stream;

    stream->next_in = buffer->items;
    stream->avail_in = (uint32_t)TAKE(buffer->count, 0);
    stream->end_of_stream = last;
    while (last ? stream->internal_state.state != ZSTATE_END : stream->avail_in > 0) {
        stream->next_out = gzip->packed;
        stream->avail_out = sizeof(gzip->packed);
        if (isal_deflate(stream) != COMP_OK)
            return -EINVAL;

        size_t size = (size_t)(stream->next_out - gzip->packed);
        int r = write_all(gzip->fd, gzip->packed, size);
        if (r < 0)
            return r;
        *gzip->bytes_written += size;
    }
    return 0;
}

static void *pack_queue(void *argument) {
    Gzip *gzip = argument;
    LOCK_SCOPE(&gzip->lock);

    while (gzip->result >= 0 && !(gzip->closed && gzip->packed_count == gzip->queued)) {
        if (gzip->packed_count == gzip->queued) {
            pthread_cond_wait(&gzip->changed, &gzip->lock);
            continue;
        }

        pthread_mutex_unlock(&gzip->lock);
        int r = pack(gzip, &gzip->queue[gzip->packed_count % QUEUE_LENGTH], false);
        pthread_mutex_lock(&gzip->lock);

        gzip->result = r;
        gzip->packed_count++;
        pthread_cond_signal(&gzip->changed);
    }
    return NULL;
}

int gzip_new(int fd, bool threaded, uint64_t *bytes_written, Gzip **ret) {
    Gzip *gzip = calloc(1, sizeof(*gzip));
    if (!gzip)
        return -ENOMEM;

    gzip->fd = fd;
    gzip->bytes_written = bytes_written;
    isal_deflate_init(&gzip->stream);
    gzip->stream.gzip_flag = IGZIP_GZIP;
    gzip->stream.level = 1;
    gzip->stream.level_buf = gzip->workspace;
    gzip->stream.level_buf_size = sizeof(gzip->workspace);

    pthread_mutex_init(&gzip->lock, NULL);
    pthread_cond_init(&gzip->changed, NULL);
    gzip->threaded = threaded && pthread_create(&gzip->thread, NULL, pack_queue, gzip) == 0;
    *ret = gzip;
    return 0;
}

static void end_thread(Gzip *gzip) {
    if (!TAKE(gzip->threaded, false))
        return;

    pthread_mutex_lock(&gzip->lock);
    gzip->closed = true;
    pthread_cond_signal(&gzip->changed);
    pthread_mutex_unlock(&gzip->lock);
    pthread_join(gzip->thread, NULL);
}

void gzip_free(Gzip *gzip) {
    if (!gzip)
        return;

    end_thread(gzip);
    for (size_t i = 0; i < QUEUE_LENGTH; i++)
        array_clear(&gzip->queue[i]);
    free(gzip);
}

static int enqueue(Gzip *gzip, Buffer *buffer) {
    LOCK_SCOPE(&gzip->lock);

    while (gzip->result >= 0 && gzip->queued - gzip->packed_count == QUEUE_LENGTH)
        pthread_cond_wait(&gzip->changed, &gzip->lock);
    if (gzip->result < 0)
        return gzip->result;

    Buffer *slot = &gzip->queue[gzip->queued++ % QUEUE_LENGTH];
    *buffer = TAKE(*slot, *buffer);
    pthread_cond_signal(&gzip->changed);
    return 0;
}

int gzip_write(Gzip *gzip, Buffer *buffer, bool last) {
    if (last)
        end_thread(gzip);
    if (gzip->threaded)
        return enqueue(gzip, buffer);
    return gzip->result < 0 ? gzip->result : pack(gzip, buffer, last);
}

#include "daemon/engine/trail/buffer.h"

#include <sys/mman.h>

#include "common/io.h"
#include "common/lock.h"

#define MAX_KEPT_BYTES (32 * MIB)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TrailBuffer kept;

static void buffer_clear(TrailBuffer *buffer) {
    if (TAKE_PTR(buffer->owner))
        closep(&buffer->fd);
    unmap_file(&buffer->memory);
}

static TrailBuffer take_kept(const Engine *owner) {
    LOCK_SCOPE(&lock);

    return kept.owner == owner ? TAKE_STRUCT(kept) : (TrailBuffer){0};
}

int trail_buffer_get(const Engine *owner, size_t size, TrailBuffer *ret) {
    _cleanup_(buffer_clear) TrailBuffer buffer = take_kept(owner);

    if (buffer.memory.size != size) {
        buffer_clear(&buffer);
        buffer = (TrailBuffer){owner, memfd_create("snapshot", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
        if (buffer.fd < 0 || ftruncate(buffer.fd, (off_t)size) < 0 ||
            fcntl(buffer.fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) < 0 ||
            map_file(buffer.fd, &buffer.memory) < 0)
            return negative_errno();
    }
    *ret = TAKE_STRUCT(buffer);
    return 0;
}

void trail_buffer_put(TrailBuffer *buffer) {
    pthread_mutex_lock(&lock);
    if (buffer->owner && buffer->memory.size <= MAX_KEPT_BYTES)
        *buffer = TAKE(kept, *buffer);
    pthread_mutex_unlock(&lock);
    buffer_clear(buffer);
}

void trail_buffer_forget(const Engine *owner) {
    TrailBuffer buffer = take_kept(owner);

    buffer_clear(&buffer);
}

/* Switching a process's trail rings on and off, and copying them. */
#include <fcntl.h>
#include <sys/mman.h>

#include "daemon/helper/operations.h"

typedef ARRAY(TrailSlot) Slots;

/* The size is sealed, so this cannot come up short. If it fails, the recording will show it. */
static void load(int fd, uint64_t offset, void *data, size_t size) {
    if (pread(fd, data, size, (off_t)offset) != (ssize_t)size)
        memset(data, 0, size);
}

/* A worker that is kept for a later job must hold nothing of this one's. */
SERVE(let_go, Nothing, Nothing) {
    TrailAccess *trail = &context->trail;

    if (trail->live)
        munmap(trail->live, TRAIL_NAMES_OFFSET);
    if (trail->memory)
        munmap(trail->memory, trail->memory_bytes);
    array_clear(&trail->rings);
    closep(&trail->fd);
    *trail = TRAIL_ACCESS_NONE;
    return 0;
}

/* A worker takes one area at most, until it lets go. */
SERVE(use_trail, TrailArea, Nothing) {
    TrailAccess *trail = &context->trail;

    *trail = (TrailAccess){*request, TAKE_FD(context->in.fd)};
    void *live = mmap(NULL, TRAIL_NAMES_OFFSET, PROT_READ | PROT_WRITE, MAP_SHARED, trail->fd, 0);
    if (live == MAP_FAILED)
        return error_set(error, -EOPNOTSUPP, "libpttrail's memory is sealed against writing");
    trail->live = live;
    return 0;
}

/* Stops the recording, and gives the rings' memory back to the process. */
static void reset(const TrailAccess *trail) {
    Switchboard *board = switchboard_of(trail->live);

    trail->live->state = 0;
    board->serving = board->event_cpu_ns = board->event_wall_ns = board->modules_missed = 0;
    fallocate(trail->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, TRAIL_HEAD_BYTES,
              (off_t)(TRAIL_SLOTS * trail->area.ring_room));
}

static int begin(const TrailAccess *trail, Error *error) {
    TrailHeader *live = trail->live;

    if (live->magic != TRAIL_AREA_MAGIC || live->pid != (uint32_t)trail->area.inner_pid)
        return error_set(error, -EOPNOTSUPP, TRAIL_AREA_UNKNOWN);
    reset(trail);
    live->ring_bytes = (uint32_t)trail->area.ring_bytes;
    live->threads_refused = 0;
    live->request.state = TRAIL_REQUEST_NONE;
    live->request.total = 0;
    switchboard_of(live)->serving = trail->area.session;
    return 0;
}

SERVE(switch_trail, TrailAction, Nothing) {
    TrailAccess *trail = &context->trail;

    if (*request == TRAIL_BEGIN)
        return begin(trail, error);
    if (*request == TRAIL_PAUSE) {
        load(trail->fd, 0, &trail->header, sizeof(trail->header));
        trail->modules_missed = switchboard_of(trail->live)->modules_missed;
    }
    if (*request == TRAIL_END)
        reset(trail);
    else if (*request == TRAIL_FORGO_SITES)
        switchboard_of(trail->live)->serving = 0;
    else
        trail->live->state = trail->area.session | (*request == TRAIL_PAUSE ? TRAIL_PAUSED : 0);
    return 0;
}

SERVE(take_trail_request, Nothing, TrailRequest) {
    load(context->trail.fd, offsetof(TrailHeader, request), reply, sizeof(*reply));
    if (reply->state == TRAIL_REQUEST_MADE)
        context->trail.live->request.state = TRAIL_REQUEST_NONE;
    return 0;
}

SERVE(see_sites, Nothing, SitesState) {
    const Switchboard *board = switchboard_of(context->trail.live);

    *reply = board->modules_used == 0           ? SITES_NONE
             : !switchboard_has_switcher(board) ? SITES_UNSERVED
             : board->impatient                 ? SITES_STUCK
                                                : SITES_SERVED;
    return 0;
}

/* Slots that were last used in an earlier session come out empty. */
static int load_slots(const TrailAccess *trail, Slots *slots) {
    uint32_t used = trail->live->slots_used;

    used = MIN(used, TRAIL_SLOTS);
    if (ARRAY_RESERVE(slots, used + 1) < 0)
        return -ENOMEM;

    slots->count = used;
    load(trail->fd, offsetof(TrailControl, slots), slots->items, used * sizeof(TrailSlot));
    ARRAY_FOREACH(slot, slots)
        if (slot->session != trail->area.session)
            slot->head = 0;
    return 0;
}

/* What the rings take if none gives more than `share` events. */
static uint64_t count_bytes(const Slots *slots, uint64_t share) {
    uint64_t events = 0;

    ARRAY_FOREACH(slot, slots)
        events += MIN(slot->head, share);
    return events * sizeof(TrailEvent);
}

/* With room for a ring or so to fill before the pause. */
SERVE(plan_trail_copy, Nothing, uint64_t) {
    const TrailAccess *trail = &context->trail;
    _cleanup_(array_clear) Slots slots = {0};

    if (load_slots(trail, &slots) < 0)
        return error_oom(error);

    uint64_t ring_bytes = trail->area.ring_bytes;
    uint64_t bytes = ring_bytes + count_bytes(&slots, ring_bytes / sizeof(TrailEvent));
    *reply = MIN(bytes + bytes / 4, TRAIL_COPY_MAX_BYTES);
    return 0;
}

/* The page faults are paid for here, ahead of the pause. */
SERVE(prepare_trail_copy, uint64_t, Nothing) {
    TrailAccess *trail = &context->trail;
    _cleanup_(array_clear) Slots slots = {0};
    size_t size = *request + TRAIL_NAMES_BYTES;

    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, context->in.fd, 0);
    if (memory == MAP_FAILED || load_slots(trail, &slots) < 0)
        return error_oom(error);

    trail->memory = memory;
    trail->memory_bytes = size;
    uint64_t filled =
        MIN(count_bytes(&slots, trail->area.ring_bytes / sizeof(TrailEvent)), *request);
    madvise(memory, filled, MADV_POPULATE_WRITE);
    return 0;
}

static void copy_ring(const TrailAccess *trail, uint32_t number, const TrailRingCopy *ring) {
    uint64_t start = trail_ring_offset(trail->area.ring_room, number);
    uint64_t capacity = trail->area.ring_bytes / sizeof(TrailEvent);

    for (uint64_t done = 0, part; done < ring->count; done += part) {
        uint64_t place = (ring->first_index + done) % capacity;

        part = MIN(ring->count - done, capacity - place);
        load(trail->fd, start + place * sizeof(TrailEvent), ring->events + done,
             part * sizeof(TrailEvent));
    }
}

/* Copies the rings, and resumes. If they have outgrown the plan, each gives a fair share. */
SERVE(take_trail_copy, Nothing, Nothing) {
    TrailAccess *trail = &context->trail;
    _cleanup_(array_clear) Slots slots = {0};
    uint64_t share = trail->area.ring_bytes / sizeof(TrailEvent);
    TrailEvent *next = (TrailEvent *)trail->memory;

    int r = load_slots(trail, &slots) ?: ARRAY_RESERVE(&trail->rings, slots.count);
    while (count_bytes(&slots, share) > trail->memory_bytes - TRAIL_NAMES_BYTES)
        share /= 2;
    for (uint32_t i = 0; r >= 0 && i < slots.count; i++) {
        uint64_t head = slots.items[i].head, count = MIN(head, share);
        TrailRingCopy ring = {next, count, head - count, (pid_t)slots.items[i].tid};

        copy_ring(trail, i, &ring);
        trail->rings.items[trail->rings.count++] = ring;
        next += count;
    }
    trail->live->state = trail->area.session;

    uint32_t names_used = trail->live->names_used;
    trail->names = (Span){(uint64_t)((uint8_t *)next - trail->memory),
                          names_used > 1 ? MIN(names_used, TRAIL_NAMES_BYTES) : 0};
    load(trail->fd, TRAIL_NAMES_OFFSET, next, trail->names.size);
    return r < 0 ? error_oom(error) : 0;
}

SERVE(split_trail_copy, TrailSplitRequest, TrailSplitReply) {
    _cleanup_(array_clear) TrailParts parts = {0};

    if (trail_split(&context->trail, request, &parts, reply) < 0 ||
        buffer_append(&context->out.bytes, parts.items, parts.count * sizeof(TrailPart)) < 0)
        return error_oom(error);
    return 0;
}

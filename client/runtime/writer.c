/* A thread's hold on a ring, and the events that hot-path.S leaves to it. */
#include <sys/mman.h>
#include <sys/prctl.h>

#include "client/runtime/hot-path.h"
#include "client/runtime/runtime.h"

_Static_assert(TRAIL_ENTRY == 0 && TRAIL_EXIT == 1, "hooks.S has these numbers");

/* Some ten seconds of the TSC. */
#define DAEMON_CHECK_TICKS (UINT64_C(1) << 35)

typedef struct Writer {
    uint32_t state;     /* While the area's state is this, the next five fields are good. */
    uint32_t lap_shift; /* It moves an index's lap to where an event has it. */
    uint64_t mask;
    uint64_t chore_index; /* Not an exact one, as a handler may jump out of any event. */
    TrailEvent *events;
    TrailSlot *slot;

    Ring *ring;
    uint32_t joined;  /* The session that it has a ring for, */
    uint32_t refused; /* or could get none for. */
    _Atomic uint64_t lost_tsc;
    bool hushed;
    bool vforked; /* The next event may be a child's. */
    bool ending;
    bool ended;
} Writer;

_Static_assert(offsetof(Writer, state) == WRITER_STATE &&
                   offsetof(Writer, lap_shift) == WRITER_LAP_SHIFT &&
                   offsetof(Writer, mask) == WRITER_MASK &&
                   offsetof(Writer, chore_index) == WRITER_CHORE_INDEX &&
                   offsetof(Writer, events) == WRITER_EVENTS &&
                   offsetof(Writer, slot) == WRITER_SLOT && TRAIL_CALL == KIND_CALL &&
                   TRAIL_RETURN == KIND_RETURN && TRAIL_FAR == FAR_WORDS,
               "hot-path.h has these numbers");

__thread Writer writer __attribute__((tls_model("initial-exec")));
static pthread_key_t exit_key;

Hush hush(void) {
    Hush before = {.saved_errno = errno, .was_hushed = writer.hushed};
    sigset_t all;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before.signals);
    writer.hushed = true;
    writer.state = 0;
    return before;
}

void unhush(const Hush *before) {
    writer.hushed = before->was_hushed;
    pthread_sigmask(SIG_SETMASK, &before->signals, NULL);
    errno = before->saved_errno;
}

/* The strides are the ring's and not the thread's, so that brief threads have their pace checked.
 */
static void plan_chores(uint64_t head) {
    uint64_t stride = pace_stride(writer.mask + 1);

    writer.chore_index = runtime.to_file ? head + FILE_BUFFER_EVENTS : (head / stride + 1) * stride;
}

/* The file lags a buffer behind, as a signal may have come between an event's place and its data.
 */
static void do_chores(uint64_t tsc) {
    static _Atomic uint64_t checked_tsc;
    uint64_t head = writer.slot->head;

    if (runtime.to_file) {
        /* The child of a signal handler's fork() comes back here with no ring. */
        if (head > FILE_BUFFER_EVENTS && writer.ring)
            file_write_ring(writer.ring, head - FILE_BUFFER_EVENTS);
    } else if (head > writer.mask && tsc - checked_tsc > DAEMON_CHECK_TICKS) {
        checked_tsc = tsc;
        area_check_daemon(writer.joined);
    }
    if (!runtime.to_file && writer.ring)
        pace_check(&writer.ring->pace, writer.slot, writer.mask + 1);
    plan_chores(head);
}

/* Returns the event's index. */
static uint64_t append(TrailEvent event) {
    uint64_t index = 1;

    /* One instruction, which no signal can split. Only this thread writes, so it needs no lock. */
    __asm__ volatile("xaddq %0, %1" : "+r"(index), "+m"(writer.slot->head) : : "memory");

    /* The mask first: a handler that joins a new session can only make the ring larger. */
    uint64_t place = index & writer.mask;
    atomic_signal_fence(memory_order_seq_cst);
    TrailEvent *at = writer.events + place;

    event = trail_seal(event, index, TRAIL_LAP_SHIFT - writer.lap_shift);
    at->tsc = event.tsc;
    at->stack = event.stack;
    at->site = event.site;
    __atomic_store_n(&at->what, event.what, __ATOMIC_RELEASE);
    return index;
}

static void put(TrailEvent event) {
    if (unlikely(append(event) >= writer.chore_index))
        do_chores(event.tsc);
}

static void put_note(TrailKind kind, uint64_t subject, uint64_t tsc, uint64_t detail) {
    put((TrailEvent){trail_what(kind, subject), tsc, detail});
}

static void raise_to(_Atomic uint32_t *count, uint32_t least) {
    for (uint32_t seen = *count;
         seen < least && !atomic_compare_exchange_weak(count, &seen, least);)
        continue;
}

static int take_ring(void) {
    for (uint32_t i = 0; i < TRAIL_SLOTS; i++) {
        if (runtime.rings[i].taken || atomic_exchange(&runtime.rings[i].taken, true))
            continue;

        raise_to(&runtime.rings_used, i + 1);
        raise_to(&runtime.control->header.slots_used, i + 1);
        writer.ring = &runtime.rings[i];
        writer.slot = &runtime.control->slots[i];
        pthread_setspecific(exit_key, &writer);
        return 0;
    }
    return -ENOSPC;
}

static void refuse(uint32_t session, int code) {
    writer.refused = session;
    runtime.control->header.refusal = (uint32_t)code;
    runtime.control->header.threads_refused++;
}

void writer_refuse(int code) {
    refuse(*pttrail_state & ~TRAIL_PAUSED, code);
    writer.state = 0;
}

static void join(uint32_t session) {
    TrailHeader *header = &runtime.control->header;
    uint32_t bytes = *(volatile uint32_t *)&header->ring_bytes, tid = (uint32_t)gettid();
    HUSHED;

    if (writer.joined == session || writer.refused == session)
        return; /* A signal handler got here first. */
    if (getpid() != runtime.pid)
        return; /* The child of a vfork() would put its tid on the parent's thread. */

    int r = writer.ring ? 0 : take_ring();
    if (r >= 0)
        r = area_map_ring(writer.ring, bytes);
    if (r < 0) {
        refuse(session, -r);
        return;
    }

    if (writer.slot->session != session)
        *writer.slot = (TrailSlot){.session = session};
    pace_begin(&writer.ring->pace, writer.slot);
    writer.joined = session;
    writer.lost_tsc = 0;
    writer.events = writer.ring->events;
    writer.mask = bytes / sizeof(TrailEvent) - 1;
    writer.lap_shift = TRAIL_LAP_SHIFT - (uint32_t)__builtin_popcountll(writer.mask);
    plan_chores(writer.slot->head);
    writer.ring->tid = tid;
    prctl(PR_GET_NAME, writer.ring->thread_name);
    if (runtime.to_file)
        file_take_ring(writer.ring);

    put_note(TRAIL_THREAD_BEGIN, tid, __builtin_ia32_rdtsc(), writer.slot->tid);
    writer.slot->tid = tid;
}

/* Whether the thread may write now. */
static bool catch_up(uint32_t state) {
    uint32_t session = state & ~TRAIL_PAUSED;

    if (session == 0 || writer.hushed || writer.ended || writer.refused == session)
        return false;
    if (writer.vforked && getpid() != runtime.pid)
        return false;
    writer.vforked = false;
    if (writer.joined != session)
        join(session);
    if (writer.joined != session)
        return false;

    if (state & TRAIL_PAUSED) {
        writer.state = 0;
        if (!writer.lost_tsc)
            writer.lost_tsc = __builtin_ia32_rdtsc();
        return false;
    }

    uint64_t lost_tsc = atomic_exchange(&writer.lost_tsc, 0);
    if (lost_tsc)
        put_note(TRAIL_LOST, TRAIL_LOSS_PAUSE, lost_tsc, 0);
    writer.state = state;
    return true;
}

void record_slowly(uint64_t subject, TrailKind kind, uint64_t sp, uint64_t bp, uint64_t pc) {
    uint32_t state = atomic_load_explicit(pttrail_state, memory_order_acquire);
    uint64_t words = MIN((bp - sp) / sizeof(uint64_t), TRAIL_FAR);

    if (state != 0 && (state == writer.state || catch_up(state)))
        put((TrailEvent){trail_what(kind, subject), __builtin_ia32_rdtsc(),
                         trail_address(sp) | words << TRAIL_ADDRESS_BITS, pc});
}

/* Whether catch_up() would only say no again. That spares a patch site the slow path. */
static inline _always_inline_ bool must_skip(uint32_t state) {
    uint32_t session = state & ~TRAIL_PAUSED;

    return session == 0 || writer.hushed || writer.ended || writer.refused == session ||
           (state & TRAIL_PAUSED && writer.joined == session && writer.lost_tsc);
}

/* The stack is as the patch site left it. */
#define DEFINE_SLOW_HOOK(name, kind)                                                       \
    _keeps_registers_ void name(void) {                                                    \
        if (!must_skip(atomic_load_explicit(pttrail_state, memory_order_acquire)))         \
            record_on_side_stack((uint64_t)__builtin_return_address(0) - CALL_BYTES, kind, \
                                 (uint64_t)__builtin_dwarf_cfa() + sizeof(uint64_t));      \
    }

DEFINE_SLOW_HOOK(on_call_slowly, TRAIL_CALL)
DEFINE_SLOW_HOOK(on_return_slowly, TRAIL_RETURN)

Ring *writer_ring(void) {
    return writer.ring;
}

static void on_thread_exit(void *unused) {
    if (!writer.ring)
        return;

    /* Wait one round, so that the program's own destructors are recorded. */
    if (!TAKE(writer.ending, true) && pthread_setspecific(exit_key, unused) == 0) {
        pttrail_record(writer.ring->tid, TRAIL_THREAD_UNWOUND, 0, 0, 0);
        return;
    }

    HUSHED;
    if (writer.joined && writer.joined == (*pttrail_state & ~TRAIL_PAUSED)) {
        uint64_t name[2] = {0}, lost_tsc = writer.lost_tsc;

        prctl(PR_GET_NAME, name);
        if (lost_tsc)
            put_note(TRAIL_LOST, TRAIL_LOSS_PAUSE, lost_tsc, 0);
        if (!runtime.to_file)
            put_note(TRAIL_THREAD_NAME, writer.ring->tid, name[0], name[1]);
        put_note(TRAIL_THREAD_END, writer.ring->tid, __builtin_ia32_rdtsc(), 0);
        if (runtime.to_file)
            file_write_ring(writer.ring, writer.slot->head);
    }
    side_stack_free();
    writer.ended = true;
    if (writer.ring)
        TAKE_PTR(writer.ring)->taken = false;
}

int writers_init(void) {
    return -pthread_key_create(&exit_key, on_thread_exit);
}

void pttrail_before_vfork(void) {
    writer.vforked = true;
    atomic_signal_fence(memory_order_seq_cst);
    writer.state = 0;
}

void writers_after_fork(void) {
    for (uint32_t i = 0; i < runtime.rings_used; i++) {
        Ring *ring = &runtime.rings[i];

        /* If a signal handler has forked, a hook may still be about to write to its own. */
        if (ring == writer.ring && ring->events)
            (void)mmap(ring->events, ring->mapped_bytes, PROT_READ | PROT_WRITE,
                       MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        else if (ring->events)
            munmap(ring->events, ring->mapped_bytes);
        *ring = (Ring){0};
        if (runtime.to_file)
            runtime.control->slots[i] = (TrailSlot){0};
    }
    writer.ring = NULL;
    writer.joined = writer.refused = 0;
}

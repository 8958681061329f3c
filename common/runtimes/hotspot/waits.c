/* What a Java thread waits for: a monitor, one of java.util.concurrent's locks, or a pause. */
#include <sys/syscall.h>

#include "common/runtimes/hotspot/internal.h"
#include "common/text.h"

void hotspot_fill_hook(Hotspot *jvm) {
    const uint64_t *layout = jvm->layout;
    uint64_t distance = layout[JAVA_HEAP] - layout[THREAD_LIST];

    jvm->runtime.hook =
        (RuntimeHook){layout[THREAD_LIST],
                      HOTSPOT_WALKER,
                      {[HOOK_HEAP_LOW] = (uint16_t)distance,
                       [HOOK_HEAP_HIGH] = (uint16_t)(distance >> 16),
                       [HOOK_HEAP_IS_COLLECTING] = (uint16_t)layout[JAVA_HEAP_IS_COLLECTING],
                       [HOOK_LIST_LENGTH] = (uint16_t)layout[LIST_LENGTH],
                       [HOOK_LIST_THREADS] = (uint16_t)layout[LIST_THREADS],
                       [HOOK_THREAD_OS_THREAD] = (uint16_t)layout[THREAD_OS_THREAD],
                       [HOOK_THREAD_MONITOR] = (uint16_t)layout[THREAD_MONITOR],
                       [HOOK_OS_THREAD_PTHREAD] = (uint16_t)layout[OS_THREAD_PTHREAD],
                       [HOOK_MONITOR_OWNER] = (uint16_t)layout[MONITOR_OWNER]}};
}

static uint32_t read_tid(const Hotspot *jvm, uint64_t thread) {
    return (uint32_t)hotspot_number(jvm, hotspot_word(jvm, thread, THREAD_OS_THREAD), OS_THREAD_TID,
                                    sizeof(uint32_t));
}

static int list_threads(Hotspot *jvm) {
    uint64_t list = hotspot_word(jvm, 0, THREAD_LIST),
             items = hotspot_word(jvm, list, LIST_THREADS);
    uint64_t count = hotspot_number(jvm, list, LIST_LENGTH, sizeof(uint32_t)), thread;

    jvm->threads.count = 0;
    for (size_t i = 0; i < MIN(count, HOTSPOT_MAX_THREADS) &&
                       hotspot_read(jvm, items + i * sizeof(thread), &thread, sizeof(thread));
         i++) {
        uint64_t end = hotspot_word(jvm, thread, THREAD_STACK_BASE);
        JavaThread found = {thread, end - hotspot_word(jvm, thread, THREAD_STACK_SIZE), end,
                            read_tid(jvm, thread)};

        if (ARRAY_PUSH(&jvm->threads, found) < 0)
            return -ENOMEM;
    }
    jvm->listed_ns = clock_ns(RECORDING_CLOCK);
    return 0;
}

int hotspot_take_sleeper(Runtime *runtime, uint32_t inner_tid, uint64_t round, Buffer *taken) {
    Hotspot *jvm = hotspot_of(runtime);

    if (TAKE(jvm->round, round) != round && list_threads(jvm) < 0)
        return -ENOMEM;

    const JavaThread *thread = ARRAY_FIND(each, &jvm->threads, each->tid == inner_tid);
    if (!thread)
        return 0;

    uint64_t monitor = hotspot_word(jvm, thread->address, THREAD_MONITOR);
    uint64_t anchor = thread->address + jvm->layout[THREAD_ANCHOR];
    RuntimeItem items[] = {
        {hotspot_number(jvm, hotspot_word(jvm, 0, JAVA_HEAP), JAVA_HEAP_IS_COLLECTING, 1),
         .place = ITEM_COLLECTION},
        {monitor, .place = ITEM_MONITOR},
        {monitor ? hotspot_word(jvm, monitor, MONITOR_OWNER) : 0, .place = ITEM_OWNER},
        {hotspot_word(jvm, anchor, ANCHOR_SP), .place = ITEM_JAVA_SP},
        {hotspot_word(jvm, anchor, ANCHOR_FP), .place = ITEM_JAVA_FP},
        {hotspot_word(jvm, anchor, ANCHOR_PC), .place = ITEM_JAVA_PC},
    };
    return buffer_append(taken, items, sizeof(items));
}

/* An anchor that has no pc lies just above a return address. */
FrameAnchor hotspot_last_java_frame(const Hotspot *jvm) {
    const uint64_t *taken = jvm->stack.taken;
    FrameAnchor anchor = {taken[ITEM_JAVA_PC], taken[ITEM_JAVA_SP], taken[ITEM_JAVA_FP]};

    if (anchor.sp && !anchor.ip)
        hotspot_read(jvm, anchor.sp - WORD_BYTES, &anchor.ip, sizeof(anchor.ip));
    return anchor.sp && hotspot_is_generated(jvm, anchor.ip) ? anchor : (FrameAnchor){0};
}

static uint32_t listed_owner(const Hotspot *jvm, uint64_t owner) {
    const JavaThread *thread = ARRAY_FIND(
        each, &jvm->threads,
        each->address == owner || (each->stack_start <= owner && owner < each->stack_end));

    return thread && read_tid(jvm, thread->address) == thread->tid ? thread->tid : 0;
}

/* A list that is newer than the stack would not be better for being read again. */
static uint32_t find_owner(Hotspot *jvm) {
    uint64_t owner = jvm->stack.taken[ITEM_OWNER];
    uint32_t tid = owner ? listed_owner(jvm, owner) : 0;

    if (owner && !tid && jvm->listed_ns < jvm->stack.time_ns && list_threads(jvm) >= 0)
        tid = listed_owner(jvm, owner);
    return tid;
}

/*
 * Threads wait out a safepoint at a barrier, which no table lists. It is the only futex on which
 * libjvm waits by syscall(), and not through pthreads, so the code of that call gives it away.
 */
static bool is_at_safepoint(Hotspot *jvm, const WaitFacts *wait) {
    static const uint8_t load_number[] = {0xbf, SYS_futex, 0, 0, 0}; /* mov edi, SYS_futex */
    uint8_t code[32];

    if (!jvm->barrier && wait->reason == REASON_PARKED && jvm->stack.libjvm_call &&
        hotspot_read(jvm, jvm->stack.libjvm_call - sizeof(code), code, sizeof(code)) &&
        memmem(code, sizeof(code), load_number, sizeof(load_number)))
        jvm->barrier = wait->argument;
    return jvm->barrier && wait->argument == jvm->barrier;
}

/* A thread that has asked the VM thread for an operation waits for its end on this monitor. */
static bool awaits_operation(const Hotspot *jvm, const WaitFacts *wait) {
    enum { MONITOR_BYTES = 104 };
    uint64_t lock;

    return jvm->operation_lock && hotspot_read(jvm, jvm->operation_lock, &lock, sizeof(lock)) &&
           wait->argument - lock < MONITOR_BYTES;
}

/* Queues and conditions park their threads in the same way, but not from these methods. */
static bool takes_concurrent_lock(const JavaStack *stack) {
    ARRAY_FOREACH(frame, &stack->frames) {
        const char *function = frame->method ? frame->method->function : "";
        const char *name = skip_prefix(function, "java.util.concurrent.locks.");

        if (name && (skip_prefix(name, "Reentrant") || skip_prefix(name, "StampedLock")))
            return true;
        if (!name && !streq(function, "jdk.internal.misc.Unsafe.park"))
            break;
    }
    return false;
}

bool hotspot_find_lock(Runtime *runtime, Bytes taken _unused_, const WaitFacts *wait,
                       RuntimeLock *ret) {
    Hotspot *jvm = hotspot_of(runtime);
    const JavaStack *stack = &jvm->stack;
    bool is_collection = stack->taken[ITEM_COLLECTION];

    if (stack->frames.count == 0)
        return false;

    if (is_at_safepoint(jvm, wait))
        *ret = (RuntimeLock){is_collection ? "garbage collection" : "a safepoint", wait->argument,
                             .role = WAIT_PAUSED};
    else if (is_collection && awaits_operation(jvm, wait))
        *ret = (RuntimeLock){"garbage collection", wait->argument, .role = WAIT_PAUSING};
    else if (stack->taken[ITEM_MONITOR])
        *ret = (RuntimeLock){"a Java monitor", stack->taken[ITEM_MONITOR], find_owner(jvm)};
    else if (takes_concurrent_lock(stack))
        *ret = (RuntimeLock){NULL, wait->argument};
    else
        return false;
    return true;
}

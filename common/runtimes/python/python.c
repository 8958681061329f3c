/* One process's interpreter: its start, its threads and its lock. */
#include "common/runtimes/python/internal.h"

bool python_read(const void *memory, __u64 address, void *ret, __u64 size) {
    const MemoryReader *reader = memory;

    if (reader->read(reader->context, address, ret, size))
        return true;
    memset(ret, 0, size);
    return false;
}

static int python_start(const RuntimeBinary *binary, RuntimePlace place, MemoryReader memory,
                        Runtime **ret) {
    const PythonLayout *layout = python_layout(binary->version);

    if (!layout || python_word(&memory, place.bias + binary->version_address) != binary->version)
        return -ENOENT;

    Python *python = malloc(sizeof(*python));
    if (!python)
        return -ENOMEM;

    *python = (Python){{&python_runtime, {place.bias + binary->state_address, PYTHON_WALKER}},
                       layout,
                       place,
                       memory};
    memcpy(python->runtime.hook.offsets, layout->offsets, sizeof(layout->offsets));
    *ret = &python->runtime;
    return 0;
}

static void python_free(Runtime *runtime) {
    Python *python = python_of(runtime);

    python_forget_codes(python);
    array_clear(&python->threads);
    free(python);
}

static int list_threads(Python *python) {
    const RuntimeHook *hook = &python->runtime.hook;
    const MemoryReader *memory = &python->memory;

    python->threads.count = 0;
    for (uint64_t state = python_first_thread(memory, hook);
         state && python->threads.count < PYTHON_MAX_THREADS;
         state = python_word(memory, state + THREAD_NEXT)) {
        PythonThread thread = {python_word(memory, state + hook->offsets[THREAD_TID]), state};

        if (ARRAY_PUSH(&python->threads, thread) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* A state that was made for a thread which has not begun has its maker's tid, and no frame. */
static PythonWalk begin_walk(const Python *python, uint32_t tid) {
    PythonWalk walk = {0};

    ARRAY_FOREACH(thread, &python->threads)
        if (thread->tid == tid &&
            python_begin_walk(&python->memory, &python->runtime.hook, thread->state, &walk))
            break;
    return walk;
}

static int python_take_sleeper(Runtime *runtime, uint32_t inner_tid, uint64_t round,
                               Buffer *taken) {
    Python *python = python_of(runtime);
    RuntimeItem item;

    if (TAKE(python->round, round) != round && list_threads(python) < 0)
        return -ENOMEM;

    PythonWalk walk = begin_walk(python, inner_tid);
    python_take_gil(&python->memory, &runtime->hook, &item);
    for (size_t count = 1;; count++) {
        if (buffer_append(taken, &item, sizeof(item)) < 0)
            return -ENOMEM;
        if (item.place == PLACE_END || count == PYTHON_MAX_ITEMS ||
            !python_step(&python->memory, &runtime->hook, &walk, &item))
            return 0;
    }
}

/* Queues and events wait on the same kind of object as locks do, but not in a `with` statement. */
static bool enters_block(Python *python, const RuntimeItem *frame) {
    uint64_t key[] = {frame->address, frame->stamp};
    uint8_t opcode;

    return frame->place < PLACE_GIL && HASH_GET(python->codes, key, key) &&
           python_read(&python->memory, frame->address + frame->place, &opcode, sizeof(opcode)) &&
           opcode == python->layout->before_with;
}

static bool python_find_lock(Runtime *runtime, Bytes taken, const WaitFacts *wait,
                             RuntimeLock *ret) {
    uint64_t futex = wait->argument;
    Cursor items = cursor_over(taken);
    RuntimeItem gil = {0}, innermost = {0};

    cursor_read(&items, &gil, sizeof(gil));
    cursor_read(&items, &innermost, sizeof(innermost));

    /* The GIL holds the mutexes and conditions on which threads wait for it. */
    if (gil.place == PLACE_GIL && futex - gil.address < GIL_BYTES)
        *ret = (RuntimeLock){"the interpreter's lock (GIL)", gil.address, gil.stamp};
    else if (enters_block(python_of(runtime), &innermost))
        *ret = (RuntimeLock){NULL, futex};
    else
        return false;
    return true;
}

const RuntimeType python_runtime = {
    .recognise = python_recognise,
    .start = python_start,
    .free = python_free,
    .take_sleeper = python_take_sleeper,
    .interleave = python_interleave,
    .find_lock = python_find_lock,
};

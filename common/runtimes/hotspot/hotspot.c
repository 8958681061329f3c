/* One process's JVM: its start and its end, and the ways in which its memory is read. */
#include "common/runtimes/hotspot/internal.h"

bool hotspot_read(const Hotspot *jvm, uint64_t address, void *ret, size_t size) {
    if (jvm->memory.read(jvm->memory.context, address, ret, size))
        return true;
    memset(ret, 0, size);
    return false;
}

uint64_t hotspot_number(const Hotspot *jvm, uint64_t object, VmField field, size_t size) {
    uint64_t number = 0;

    hotspot_read(jvm, object + jvm->layout[field], &number, size);
    return number;
}

/*
 * Each of up to five bytes counts 64 times as much as the one before, and one below 192 is the
 * last. Java 21 never writes a zero byte, and so adds 1 to each.
 */
uint32_t hotspot_unpack(const Hotspot *jvm, Cursor *stream) {
    enum { MAX_BYTES = 5, BITS = 6, MORE = 192 };
    uint32_t number = 0, excess = jvm->version >= 21;

    for (unsigned i = 0, byte = MORE; i < MAX_BYTES && byte >= MORE; i++) {
        byte = cursor_u8(stream);
        number += (byte - excess) << (BITS * i);
    }
    return number;
}

/*
 * If the last tenant was still there shortly before the stack at hand, the stacks from then until
 * now may be of either.
 */
Tenancy tenancy_begin(const Hotspot *jvm, uint64_t stamp, const Tenancy *before) {
    uint64_t now_ns = clock_ns(RECORDING_CLOCK);
    bool is_in_doubt = before && before->checked_ns + 2 * NS_PER_S > jvm->stack.time_ns;

    return (Tenancy){stamp, is_in_doubt ? now_ns : 0, now_ns};
}

bool tenancy_lasts(const Hotspot *jvm, Tenancy *tenancy, uint64_t address,
                   StampReader *read_stamp) {
    if (jvm->stack.time_ns <= tenancy->checked_ns)
        return true;
    if (tenancy->has_ended)
        return false;

    /* The last stacks of a process that has died go by what was known of it. */
    uint64_t now_ns = clock_ns(RECORDING_CLOCK);
    tenancy->has_ended =
        read_stamp(jvm, address) != tenancy->stamp && hotspot_word(jvm, 0, CODE_LOW) != 0;
    if (!tenancy->has_ended)
        tenancy->checked_ns = now_ns;
    return !tenancy->has_ended;
}

static int hotspot_start(const RuntimeBinary *binary, RuntimePlace place, MemoryReader memory,
                         Runtime **ret) {
    _cleanup_free_ Hotspot *jvm = malloc(sizeof(*jvm));
    uint64_t lock = binary->layout[ADDRESS_OF_OPERATION_LOCK];

    if (!jvm)
        return -ENOMEM;

    *jvm = (Hotspot){{&hotspot_runtime},
                     binary->version,
                     .place = place,
                     .operation_lock = lock ? place.bias + lock : 0,
                     .memory = memory};
    int r = hotspot_read_layout(binary, place.bias, memory, jvm->layout);
    if (r < 0)
        return r;

    hotspot_fill_hook(jvm);
    *ret = &TAKE_PTR(jvm)->runtime;
    return 0;
}

static void forget_all(Hotspot *jvm) {
    hotspot_forget_sites(jvm);
    hotspot_forget_blobs(jvm);
    hotspot_forget_methods(jvm);
    jvm->cached_bytes = 0;
}

static void hotspot_free(Runtime *runtime) {
    Hotspot *jvm = hotspot_of(runtime);

    forget_all(jvm);
    array_clear(&jvm->code.heaps);
    array_clear(&jvm->code.codelets);
    array_clear(&jvm->threads);
    array_clear(&jvm->stack.frames);
    array_clear(&jvm->stack.ends);
    free(jvm);
}

static GeneratedCode hotspot_begin_stack(Runtime *runtime, Bytes taken, uint64_t time_ns) {
    Hotspot *jvm = hotspot_of(runtime);
    JavaStack *stack = &jvm->stack;
    RuntimeItem item;

    if (!jvm->code.end)
        hotspot_find_code(jvm);
    if (jvm->cached_bytes > HOTSPOT_CACHE_BYTES)
        forget_all(jvm);

    stack->time_ns = time_ns;
    stack->frames.count = stack->ends.count = stack->libjvm_call = 0;
    memset(stack->taken, 0, sizeof(stack->taken));
    for (Cursor items = cursor_over(taken); items.left >= sizeof(item);) {
        cursor_read(&items, &item, sizeof(item));
        if (item.place < HOTSPOT_ITEMS)
            stack->taken[item.place] = item.address;
    }
    return (GeneratedCode){jvm->code.start, jvm->code.end, hotspot_leave_frame, jvm,
                           hotspot_last_java_frame(jvm)};
}

const RuntimeType hotspot_runtime = {
    .recognise = hotspot_recognise,
    .start = hotspot_start,
    .free = hotspot_free,
    .take_sleeper = hotspot_take_sleeper,
    .begin_stack = hotspot_begin_stack,
    .interleave = hotspot_interleave,
    .find_lock = hotspot_find_lock,
};

/*
 * A JVM's memory, from address 0, with libjvm's tables and the threads' stacks in it. Whatever it
 * holds, a walk must only go up the stack, no native frame may be made up, each named frame must be
 * in the stack, and a name must have no control character.
 */
#include "common/runtimes/hotspot/hotspot.h"
#include "common/runtimes/hotspot/layout.h"
#include "tests/fuzz/support.h"

enum { TID = 7, CODE_START = 0x400000, CODE_END = 0x500000, LIBRARY = 0x700000, WALKS = 8 };

typedef struct Registers {
    uint64_t ip, sp, bp, r13;
} Registers;

/* How the memory begins. */
typedef struct Scene {
    uint64_t is_newer;
    uint64_t structs, types, operation_lock;
    uint64_t changed_byte; /* The process writes there between two rounds of walks. */
    Registers walks[WALKS];
} Scene;

static bool read_memory(void *context, uint64_t address, void *ret, size_t size) {
    const Buffer *memory = context;

    return address <= memory->count && size <= memory->count - address &&
           memcpy(ret, memory->items + address, size);
}

/* As the unwinder does, after a system call that libjvm has made. */
static void walk(GeneratedCode code, Machine machine, Backtrace *native) {
    const uint64_t *registers = machine.registers;
    bool interrupted = true;

    REQUIRE(ARRAY_PUSH(&native->frames, (BacktraceFrame){LIBRARY}) >= 0);
    REQUIRE(ARRAY_PUSH(&native->frames, (BacktraceFrame){CODE_START}) >= 0);
    while (registers[REGISTER_IP] >= code.start && registers[REGISTER_IP] < code.end &&
           native->frames.count < UNWIND_MAX_FRAMES) {
        uint64_t sp = registers[REGISTER_SP];

        REQUIRE(ARRAY_PUSH(&native->frames, (BacktraceFrame){registers[REGISTER_IP], sp}) >= 0);
        if (!code.leave(code.context, &machine, TAKE(interrupted, false)))
            break;
        REQUIRE(registers[REGISTER_SP] >= sp);
    }
}

static void check_frames(const MixedStack *mixed, const Backtrace *native) {
    size_t named = 0;

    ARRAY_FOREACH(frame, &mixed->stack.frames) {
        uint64_t word = frame->address;

        if (named < mixed->named.count && mixed->named.items[named].word == word)
            named++;
        else
            REQUIRE(word == FRAMES_SKIPPED ||
                    ARRAY_FIND(each, &native->frames, each->address == word));
    }
    REQUIRE(named == mixed->named.count && mixed->library_frames < mixed->stack.frames.count);
    ARRAY_FOREACH(frame, &mixed->named) {
        REQUIRE(*frame->function && strlen(frame->function) + strlen(frame->file) < 4096);
        for (const char *at = frame->function; *at; at++)
            REQUIRE((uint8_t)*at >= ' ');
    }
}

static void check(Runtime *runtime, const Buffer *memory, Bytes taken, Registers start,
                  uint64_t time_ns) {
    _cleanup_(mixed_stack_clear) MixedStack mixed = {0};
    _cleanup_(backtrace_clear) Backtrace native = {0};
    size_t sp = MIN(start.sp, memory->count);
    Machine machine = {.known = 0, sp, {memory->items + sp, memory->count - sp}};
    RuntimeLock lock;

    machine_set(&machine, REGISTER_IP, start.ip);
    machine_set(&machine, REGISTER_SP, sp);
    machine_set(&machine, REGISTER_BP, start.bp);
    machine_set(&machine, REGISTER_BX, start.r13);
    machine_set(&machine, (Register)13, start.r13);
    walk(hotspot_runtime.begin_stack(runtime, taken, time_ns), machine, &native);
    REQUIRE(hotspot_runtime.interleave(runtime, taken, &native, start.ip % 2, &mixed) > 0);
    check_frames(&mixed, &native);

    WaitFacts wait = {.argument = start.bp, .reason = REASON_PARKED};
    if (hotspot_runtime.find_lock(runtime, taken, &wait, &lock))
        REQUIRE(lock.role < WAIT_ROLES && (lock.name || (!lock.holder && !lock.role)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_(array_clear) Buffer memory = {0}, taken = {0};
    Runtime *runtime;
    Scene scene;

    hotspot_runtime.recognise((Bytes){data, size}, &(RuntimeBinary){0});
    if (size < sizeof(scene))
        return 0;
    memcpy(&scene, data, sizeof(scene));
    REQUIRE(buffer_append(&memory, data, size) >= 0);

    RuntimeBinary binary = {
        &hotspot_runtime, .version = scene.is_newer ? 21 : 17,
        .layout = {[ADDRESS_OF_STRUCTS] = offsetof(Scene, structs),
                   [ADDRESS_OF_TYPES] = offsetof(Scene, types),
                   [ADDRESS_OF_OPERATION_LOCK] = offsetof(Scene, operation_lock)}};
    if (hotspot_runtime.start(&binary, (RuntimePlace){0, CODE_START, CODE_END},
                              (MemoryReader){read_memory, &memory}, &runtime) < 0)
        return 0;

    REQUIRE(hotspot_runtime.take_sleeper(runtime, TID, 1, &taken) >= 0);
    for (size_t i = 0; i < WALKS; i++)
        check(runtime, &memory, buffer_bytes(&taken), scene.walks[i], 1);

    /* Stacks that are newer than all that was read, with rubbish for what the hook took. */
    memory.items[scene.changed_byte % size]++;
    for (size_t i = 0; i < WALKS; i++)
        check(runtime, &memory, (Bytes){data, sizeof(scene)}, scene.walks[i], INT64_MAX);
    runtime_free(runtime);
    return 0;
}

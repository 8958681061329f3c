/*
 * A CPython process's memory, from address 0. Its first byte picks the version. Whatever it holds,
 * a walk must end, no native frame may be made up, and each named frame must be in the stack.
 */
#include "common/runtimes/python/python.h"
#include "tests/fuzz/support.h"

enum { STATE_ADDRESS = 8, TID = 7, CODE_START = 0x400000, CODE_END = 0x500000, LIBRARY = 0x700000 };

#define VERSION_ADDRESS UINT64_C(0x7777000000)

typedef struct Memory {
    Bytes bytes;
    uint64_t version;
} Memory;

static bool read_memory(void *context, uint64_t address, void *ret, size_t size) {
    const Memory *memory = context;

    if (address == VERSION_ADDRESS && size == sizeof(memory->version))
        return memcpy(ret, &memory->version, size);
    return address <= memory->bytes.size && size <= memory->bytes.size - address &&
           memcpy(ret, memory->bytes.data + address, size);
}

static void check(Runtime *runtime, Bytes taken) {
    BacktraceFrame frames[] = {
        {LIBRARY, 0x100}, {CODE_START, 0x200}, {LIBRARY, 0x4000}, {CODE_START, 0x5000}};
    Backtrace native = {{frames, ELEMENTSOF(frames)}, true};
    _cleanup_(mixed_stack_clear) MixedStack mixed = {0};
    size_t named = 0;
    RuntimeLock lock;

    REQUIRE(python_runtime.interleave(runtime, taken, &native, taken.size % 32, &mixed) >= 0);
    ARRAY_FOREACH(frame, &mixed.stack.frames) {
        if (is_runtime_frame(frame->address))
            REQUIRE(named < mixed.named.count && mixed.named.items[named++].word == frame->address);
        else
            REQUIRE(frame->address == FRAMES_SKIPPED || frame->address == LIBRARY ||
                    frame->address == CODE_START);
    }
    REQUIRE(named == mixed.named.count &&
            (!named || mixed.library_frames < mixed.stack.frames.count));
    if (python_runtime.find_lock(runtime, taken, &(WaitFacts){.argument = 400}, &lock))
        REQUIRE(lock.address <= 400 || lock.name);
    ARRAY_FOREACH(frame, &mixed.named)
        REQUIRE(*frame->function && strlen(frame->function) + strlen(frame->file) < 8000);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Memory memory = {{data, size}, 0x030b00f0 + ((size > 0 ? data[0] % 3 : 0) << 16)};
    RuntimeBinary binary = {&python_runtime, .version = memory.version, VERSION_ADDRESS,
                            STATE_ADDRESS};
    _cleanup_(array_clear) Buffer taken = {0};
    Runtime *runtime;

    REQUIRE(python_runtime.start(&binary, (RuntimePlace){0, CODE_START, CODE_END},
                                 (MemoryReader){read_memory, &memory}, &runtime) >= 0);
    REQUIRE(python_runtime.take_sleeper(runtime, TID, 1, &taken) >= 0);
    check(runtime, buffer_bytes(&taken));

    /* As if the hook had taken it. */
    check(runtime, memory.bytes);
    runtime_free(runtime);
    return 0;
}

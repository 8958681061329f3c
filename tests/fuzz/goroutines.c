/*
 * A Go process's memory, from address 0. Its first byte says after how many reads a byte changes,
 * and its second which one. Whatever it holds, the work is bounded, and a stack that is given out
 * is what the memory held at one moment.
 */
#include "common/runtimes/go/go.h"
#include "tests/fuzz/support.h"

enum { CHANGE_STEP = 4, MOST_READ = 64 };

typedef struct Memory {
    Buffer bytes;
    size_t reads, changed_at;
} Memory;

static bool read_memory(void *context, uint64_t address, void *ret, size_t size) {
    Memory *memory = context;
    uint8_t *bytes = memory->bytes.items;

    if (address > memory->bytes.count || size > memory->bytes.count - address)
        return false;
    if (memory->bytes.count >= 2 && ++memory->reads == bytes[0]) {
        bytes[(size_t)bytes[1] * CHANGE_STEP % memory->bytes.count]++;
        memory->changed_at = memory->reads;
    }
    return size == 0 || memcpy(ret, bytes + address, size);
}

static void check(const RuntimeView *view, const Goroutine *goroutine) {
    const Memory *memory = view->memory.context;
    const Machine *machine = &goroutine->machine;
    ParkReason reason = go_runtime.goroutines->name_reason(view, goroutine->reason);

    REQUIRE(machine->stack.size > 0 && machine->stack.size <= MAX_GOROUTINE_STACK_BYTES);
    REQUIRE(machine->stack_address == machine->registers[REGISTER_SP]);
    REQUIRE(machine->stack_address + machine->stack.size <= memory->bytes.count);
    REQUIRE(memchr(reason.text, '\0', sizeof(reason.text)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const RuntimeBinary binary = {
        &go_runtime,
        .layout = {[GO_LIST] = 8,
                   [GO_LIST_LENGTH] = 16,
                   [GO_REASONS] = 24,
                   [GO_STACK_LOW] = 0,
                   [GO_STACK_HIGH] = 8,
                   [GO_SAVED_SP] = 16,
                   [GO_SAVED_IP] = 24,
                   [GO_SAVED_BP] = 32,
                   [GO_ID] = 40,
                   [GO_STATUS] = 48,
                   [GO_REASON] = 52,
                   [GO_RUNS] = 53,
                   [GO_REASON_COUNT] = 2,
                   [GO_STATUS_WAITING] = 4},
    };
    _cleanup_(goroutine_list_clear) GoroutineList list = {0};
    _cleanup_(goroutine_clear) Goroutine goroutine = {0};
    const GoroutineReader *reader = go_runtime.goroutines;
    Memory memory = {0};
    RuntimeView view = {&binary, 0, {read_memory, &memory}};

    REQUIRE(buffer_append(&memory.bytes, data, size) >= 0);
    reader->is_loaded(&view);
    reader->list(&view, &list);
    REQUIRE(list.addresses.count <= MAX_GOROUTINES);
    for (size_t i = 0; i < MIN(list.addresses.count, MOST_READ); i++) {
        if (reader->read(&view, list.addresses.items[i], &goroutine) <= 0)
            continue;

        /* Only the last read, which is of the fields, may come after the stack has changed. */
        const Machine *machine = &goroutine.machine;
        bool changed_last = memory.changed_at == memory.reads;
        REQUIRE(changed_last ||
                memcmp(machine->stack.data, memory.bytes.items + machine->stack_address,
                       machine->stack.size) == 0);
        check(&view, &goroutine);
    }
    array_clear(&memory.bytes);
    return 0;
}

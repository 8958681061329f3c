#include "common/symbols/perf-sample.h"

#include <asm/perf_regs.h>

static void read_registers(Bytes values, uint64_t mask, Machine *machine) {
    static const uint8_t perf_numbers[] = {
        PERF_REG_X86_AX,  PERF_REG_X86_DX,  PERF_REG_X86_CX,  PERF_REG_X86_BX,  PERF_REG_X86_SI,
        PERF_REG_X86_DI,  PERF_REG_X86_BP,  PERF_REG_X86_SP,  PERF_REG_X86_R8,  PERF_REG_X86_R9,
        PERF_REG_X86_R10, PERF_REG_X86_R11, PERF_REG_X86_R12, PERF_REG_X86_R13, PERF_REG_X86_R14,
        PERF_REG_X86_R15, PERF_REG_X86_IP,
    };

    for (Register number = 0; number < ELEMENTSOF(perf_numbers); number++) {
        uint64_t bit = UINT64_C(1) << perf_numbers[number];
        Cursor cursor = cursor_over(values);

        cursor_skip(&cursor, (size_t)__builtin_popcountll(mask & (bit - 1)) * WORD_BYTES);
        uint64_t value = cursor_u64(&cursor);
        if (mask & bit && !cursor.failed)
            machine_set(machine, number, value);
    }
}

/* What follows the mark of user space and the instruction pointer. */
static Bytes user_callers(Bytes callchain) {
    Cursor cursor = cursor_over(callchain);

    while (!cursor.failed && cursor_u64(&cursor) != PERF_CONTEXT_USER)
        continue;
    cursor_skip(&cursor, WORD_BYTES);
    return cursor_bytes(&cursor, cursor.left);
}

int sample_from_perf_record(const PerfRecord *record, uint64_t sample_type, uint64_t register_mask,
                            Sample *ret) {
    PerfSample sample;

    int r = perf_record_sample(record, sample_type, register_mask, &sample);
    if (r < 0)
        return r;

    *ret = (Sample){.time_ns = sample.origin.time};
    read_registers(sample.registers, register_mask, &ret->machine);
    if (sample.abi == PERF_SAMPLE_REGS_ABI_64) {
        ret->machine.stack = sample.stack;
        ret->machine.stack_address = ret->machine.registers[REGISTER_SP];
        ret->callchain = user_callers(sample.callchain);
    }
    return 0;
}

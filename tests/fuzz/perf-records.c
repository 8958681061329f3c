/* A stream of perf records, each given to every parser whatever its type. */
#include "proto/perf-record.h"
#include "tests/fuzz/support.h"

enum { REGISTER_MASK = 0xff01ff };

static void touch_string(const char *text) {
    fuzz_touch((Bytes){(const uint8_t *)text, strlen(text)});
}

static void parse_sideband(const PerfRecord *record) {
    PerfMmap mapping;
    PerfComm comm;

    perf_record_origin(record, &(PerfOrigin){0});
    perf_record_task(record, &(PerfTask){0});
    perf_record_lost(record, &(uint64_t){0});
    if (perf_record_comm(record, &comm) >= 0)
        touch_string(comm.name);
    if (perf_record_mmap(record, &mapping) >= 0) {
        REQUIRE(mapping.start + mapping.size >= mapping.start);
        touch_string(mapping.path);
        fuzz_touch(mapping.build_id);
    }
}

static void parse_sample(const PerfRecord *record, uint64_t fields) {
    PerfSample sample;

    fields |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER;
    if (perf_record_sample(record, fields, REGISTER_MASK, &sample) >= 0) {
        fuzz_touch(sample.callchain);
        fuzz_touch(sample.registers);
        fuzz_touch(sample.stack);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Cursor cursor = cursor_over((Bytes){data, size});
    PerfAsleep asleep;

    for (PerfRecord record; perf_record_next(&cursor, &record) > 0;) {
        parse_sideband(&record);
        parse_sample(&record, PERF_SAMPLE_STACK_USER);
        parse_sample(&record, PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER);
        if (perf_record_asleep(&record, &asleep) >= 0)
            fuzz_touch(asleep.stack);
    }
    return 0;
}

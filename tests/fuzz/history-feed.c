/*
 * What a history worker takes from a ring. The parts of an input are the hooks' records, except
 * that one that begins with 'P' holds perf records. Whatever they say, the file must make sense.
 */
#include <linux/perf_event.h>
#include <sys/mman.h>

#include "common/io.h"
#include "daemon/helper/history/hook-feed.h"
#include "daemon/helper/history/perf-feed.h"
#include "tests/fuzz/support.h"

enum { CODE_START = 0x400000, CODE_END = 0x500000, REGISTER_MASK = 0xff01ff };

#define END_NS (UINT64_C(1) << 62)

static ProcessHistory *new_process(Binaries *binaries, uint32_t flags, bool hooked) {
    HistorySettings settings = {1,
                                1,
                                flags,
                                hooked,
                                .joins_stacks = !hooked,
                                1,
                                END_NS,
                                64 * KIB,
                                1000,
                                PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER |
                                    PERF_SAMPLE_STACK_USER,
                                REGISTER_MASK};
    ProcessHistory *process = process_new(&settings, binaries, NULL);

    REQUIRE(process);
    process_take_code(process, (HistoryMapping){CODE_START, CODE_END, 0, 1}, false);
    return process;
}

static void check_file(int fd) {
    _cleanup_(unmap_file) Bytes file = {0};
    _cleanup_(history_tables_clear) HistoryTables tables = {0};

    REQUIRE(map_file(fd, &file) >= 0 && history_tables_read(file, &tables) >= 0);
    ARRAY_FOREACH(stream, &tables.streams) {
        Cursor cursor = cursor_over(stream->entries);
        uint64_t at_ns = stream->start_ns;

        for (HistoryEntry entry; history_entry_read(&cursor, &at_ns, &entry);)
            REQUIRE(entry.stack <= tables.links.count && entry.facts.object <= tables.links.count &&
                    at_ns <= END_NS);
        REQUIRE(!cursor.failed);
    }
}

/* Once as it is, and then within so little memory that it is folded. */
static void finish(ProcessHistory *process) {
    process_release_held(process, true);
    process_watch(process, NS_PER_MS);
    process_watch_round(process, END_NS, &(HistoryUsage){0});
    for (size_t budget = MIB; budget >= KIB; budget /= KIB) {
        _cleanup_close_ int fd = memfd_create("history", MFD_CLOEXEC);
        _cleanup_(array_clear) Buffer threads = {0};

        process_trim(process, END_NS, budget + sizeof(*process));
        REQUIRE(process_export(process, &(HistoryRequest){1, END_NS, END_NS, END_NS},
                               &(ThreadStatuses){0}, fd, &(HistoryReply){0}, &threads) >= 0);
        check_file(fd);
    }
    process_free(process);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_(binaries_clear) Binaries binaries = {0};
    _cleanup_(assemblies_clear) Assemblies assemblies = {0};
    uint32_t flags = size % 8;
    ProcessHistory *table = NULL;

    REQUIRE(symbol_pool_new(&binaries.symbols) >= 0);
    ProcessHistory *hooked = new_process(&binaries, flags, true),
                   *unhooked = new_process(&binaries, HISTORY_SAMPLES, false);
    HASH_ADD(hh, table, key, sizeof(hooked->key), hooked);

    for (Bytes input = {data, size}; input.size > 0;) {
        Bytes part = fuzz_next_part(&input);

        if (part.size > 0 && part.data[0] == 'P')
            perf_feed_replay(unhooked, 1, (Bytes){part.data + 1, part.size - 1});
        else
            hook_feed_take(&assemblies, table, part);
    }
    HASH_CLEAR(hh, table);
    finish(hooked);
    finish(unhooked);
    return 0;
}

#include "tests/system/camtrail-file.h"

const char *camtrail_write(const CamtrailRecord *records, size_t count, const char *const *names) {
    const char *path = scratch("trail");
    _cleanup_fclose_ FILE *index = fopen(format("%s.idx", path), "we");

    cr_assert(index);
    for (uint32_t i = 0; names[i]; i++) {
        uint32_t head[] = {sizeof(uint32_t) + strlen(names[i]), FIRST_ATOM + i};

        fwrite(head, sizeof(head), 1, index);
        fputs(names[i], index);
    }
    write_file(path, records, count * sizeof(*records));
    return path;
}

const char *camtrail_write_busy(size_t quick_calls) {
    enum { MAIN = FIRST_ATOM, QUICK, SLOW };
    size_t count = quick_calls + 2;
    _cleanup_free_ CamtrailRecord *records = calloc(count, sizeof(*records));
    uint64_t now_ns = BUSY_START_NS;

    cr_assert(records);
    for (size_t i = 0; i < count; i++) {
        uint32_t atom = i == 0 ? MAIN : i == count / 2 ? SLOW : QUICK;

        records[i] = (CamtrailRecord){atom, atom == MAIN ? 0x2000 : 0x1000, now_ns};
        now_ns += atom == SLOW ? SLOW_CALL_NS : 100;
    }
    return camtrail_write(records, count, ARGV("main", "quick", "slow"));
}

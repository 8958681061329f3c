#include "client/source/perf-features.h"

#include "common/text.h"

int perf_read_build_id(PerfFile *file, const PerfRecord *record) {
    Cursor cursor = cursor_over(record->body);

    cursor_skip(&cursor, sizeof(pid_t));
    Bytes id = cursor_bytes(&cursor, BUILD_ID_BYTES);
    size_t size = cursor_u32(&cursor) & UINT8_MAX;
    const char *path = cursor_string(&cursor);

    if (record->misc & BUILD_ID_HAS_SIZE)
        id.size = MIN(id.size, size);
    return cursor.failed ? 0 : ARRAY_PUSH(&file->build_ids, (NamedBuildId){path, id});
}

/* "GenuineIntel,6,94,3" */
static int read_cpu(Cpu *cpu, const char *text) {
    uint32_t *numbers[] = {&cpu->family, &cpu->model, &cpu->stepping};
    char *at = strchrnul(text, ',');

    free(cpu->vendor);
    cpu->vendor = strndup(text, (size_t)(at - text));
    for (size_t i = 0; i < ELEMENTSOF(numbers) && *at == ','; i++)
        *numbers[i] = (uint32_t)strtoul(at + 1, &at, 10);
    return cpu->vendor ? 0 : -ENOMEM;
}

static const char *feature_text(Cursor *cursor) {
    cursor_skip(cursor, sizeof(uint32_t)); /* its length, with padding */
    return cursor_string(cursor);
}

int perf_read_feature(PerfFile *file, Host *host, uint64_t feature, Bytes bytes) {
    Cursor cursor = cursor_over(bytes);

    switch (feature) {
    case FEATURE_BUILD_ID:
        for (PerfRecord record; perf_record_next(&cursor, &record) > 0;)
            if (perf_read_build_id(file, &record) < 0)
                return -ENOMEM;
        return 0;
    case FEATURE_HOSTNAME:
        return text_assign(&host->name, feature_text(&cursor));
    case FEATURE_OSRELEASE:
        return text_assign(&host->kernel, feature_text(&cursor));
    case FEATURE_CPUID:
        return read_cpu(&host->cpu, feature_text(&cursor));
    default:
        return 0;
    }
}

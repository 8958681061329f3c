#include "client/export/pprof-writer.h"

#include "client/export/protobuf.h"
#include "common/symbols/build-id.h"
#include "common/text.h"

/* The field numbers, by message. */
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_TIME = 9,
    PROFILE_DURATION = 10,
    PROFILE_PERIOD_TYPE = 11,
    PROFILE_PERIOD = 12,
    PROFILE_COMMENT = 13,
    PROFILE_DEFAULT_SAMPLE_TYPE = 14,
};
enum { VALUE_TYPE_NAME = 1, VALUE_TYPE_UNIT = 2 };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES = 2, SAMPLE_LABEL = 3 };
enum { LABEL_KEY = 1, LABEL_STRING = 2, LABEL_NUMBER = 3 };
enum {
    MAPPING_ID = 1,
    MAPPING_START = 2,
    MAPPING_LIMIT = 3,
    MAPPING_OFFSET = 4,
    MAPPING_FILE = 5,
    MAPPING_BUILD_ID = 6,
    MAPPING_HAS_FUNCTIONS = 7,
    MAPPING_HAS_INLINE_FRAMES = 10,
};
enum { LOCATION_ID = 1, LOCATION_MAPPING = 2, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1, LINE_NUMBER = 2 };
enum { FUNCTION_ID = 1, FUNCTION_NAME = 2, FUNCTION_FILE = 4, FUNCTION_START_LINE = 5 };

enum { MESSAGE_ROOM = 256, VARINT_ROOM = 10 };

/* The strings that every profile begins with. */
typedef enum Word {
    WORD_EMPTY,
    WORD_CPU,
    WORD_WAIT,
    WORD_NANOSECONDS,
    WORD_COUNT,
    WORD_PID,
    WORD_TID,
    WORD_PROCESS,
    WORD_THREAD,
    WORD_STATE,
    WORD_BLOCKED,
    WORD_PREEMPTED,
    WORDS,
} Word;

static const char *const words[WORDS] = {
    "",    "cpu",     "wait",   "nanoseconds", "count",   "pid",
    "tid", "process", "thread", "state",       "blocked", "preempted",
};

static uint8_t *reserve(PprofWriter *writer, size_t extra) {
    uint8_t *at = pb_reserve(writer->buffer, MESSAGE_ROOM + extra);

    writer->out_of_memory |= !at;
    return at;
}

uint64_t pprof_put_string(PprofWriter *writer, const char *text) {
    if (writer->string_count > 0 && (!text || !*text))
        return WORD_EMPTY;

    _cleanup_free_ char *valid = text_to_utf8(text);
    uint8_t *at = valid ? reserve(writer, strlen(valid)) : NULL;

    writer->out_of_memory |= !valid;
    if (at)
        pb_written(writer->buffer, pb_string(at, PROFILE_STRING, valid));
    return writer->string_count++;
}

static uint8_t *put_value_type(uint8_t *at, unsigned field, Word name, Word unit) {
    uint8_t *type = pb_begin(at, field);

    return pb_end(pb_number(pb_number(type, VALUE_TYPE_NAME, name), VALUE_TYPE_UNIT, unit), type);
}

void pprof_put_header(PprofWriter *writer, const PprofHeader *header) {
    Word unit = header->has_clock ? WORD_NANOSECONDS : WORD_COUNT;

    for (Word word = 0; word < WORDS; word++)
        pprof_put_string(writer, words[word]);

    uint8_t *at = reserve(writer, 0);
    if (!at)
        return;

    at = put_value_type(at, PROFILE_SAMPLE_TYPE, WORD_CPU, unit);
    at = put_value_type(at, PROFILE_SAMPLE_TYPE, WORD_WAIT, unit);
    at = pb_number(at, PROFILE_DEFAULT_SAMPLE_TYPE, WORD_CPU);
    at = put_value_type(at, PROFILE_PERIOD_TYPE, WORD_CPU, unit);
    at = pb_number(at, PROFILE_PERIOD, header->period);
    at = pb_number(at, PROFILE_TIME, header->realtime_ns);
    pb_written(writer->buffer, pb_number(at, PROFILE_DURATION, header->duration_ns));
}

void pprof_put_comment(PprofWriter *writer, const char *text) {
    uint64_t comment = pprof_put_string(writer, text);
    uint8_t *at = reserve(writer, 0);

    if (at)
        pb_written(writer->buffer, pb_number(at, PROFILE_COMMENT, comment));
}

static BuildId build_id_of(const Image *image) {
    Bytes bytes = image ? image_bytes(image) : (Bytes){0};

    /* libelf would convert another byte order in place, and these bytes are read-only. */
    if (bytes.size <= EI_DATA || bytes.data[EI_DATA] != ELFDATA2LSB)
        return (BuildId){0};

    elf_version(EV_CURRENT);
    Elf *elf = elf_memory((char *)bytes.data, bytes.size);
    BuildId id = build_id_format(build_id_read(elf));
    elf_end(elf);
    return id;
}

void pprof_put_mapping(PprofWriter *writer, uint64_t id, const Region *region) {
    uint64_t file = pprof_put_string(writer, region->path);
    uint64_t build_id = pprof_put_string(writer, build_id_of(region->image).text);
    uint8_t *at = reserve(writer, 0);
    if (!at)
        return;

    uint8_t *mapping = pb_begin(at, PROFILE_MAPPING);
    at = pb_number(pb_number(mapping, MAPPING_ID, id), MAPPING_START, region->start);
    at = pb_number(pb_number(at, MAPPING_LIMIT, region->end), MAPPING_OFFSET, region->offset);
    at = pb_number(pb_number(at, MAPPING_FILE, file), MAPPING_BUILD_ID, build_id);

    /* It has functions, files, lines and inlined frames, so no reader need look for the binary. */
    for (unsigned flag = MAPPING_HAS_FUNCTIONS; flag <= MAPPING_HAS_INLINE_FRAMES; flag++)
        at = pb_number(at, flag, true);
    pb_written(writer->buffer, pb_end(at, mapping));
}

/* Without a system name, pprof leaves the name as the report has it. */
uint64_t pprof_put_function(PprofWriter *writer, const char *name, SourceLine source) {
    uint64_t id = ++writer->function_count, name_index = pprof_put_string(writer, name);
    uint64_t file = pprof_put_string(writer, source.file);
    uint8_t *at = reserve(writer, 0);
    if (!at)
        return id;

    uint8_t *function = pb_begin(at, PROFILE_FUNCTION);
    at = pb_number(pb_number(function, FUNCTION_ID, id), FUNCTION_NAME, name_index);
    at = pb_number(pb_number(at, FUNCTION_FILE, file), FUNCTION_START_LINE, source.line);
    pb_written(writer->buffer, pb_end(at, function));
    return id;
}

uint64_t pprof_put_location(PprofWriter *writer, uint64_t mapping, uint64_t function,
                            uint32_t line) {
    uint64_t id = ++writer->location_count;
    uint8_t *at = reserve(writer, 0);
    if (!at)
        return id;

    uint8_t *location = pb_begin(at, PROFILE_LOCATION);
    at = pb_number(pb_number(location, LOCATION_ID, id), LOCATION_MAPPING, mapping);

    uint8_t *source = pb_begin(at, LOCATION_LINE);
    at = pb_number(pb_number(source, LINE_FUNCTION, function), LINE_NUMBER, line);
    pb_written(writer->buffer, pb_end(pb_end(at, source), location));
    return id;
}

static uint8_t *put_label(uint8_t *at, Word key, unsigned field, uint64_t value) {
    if (value == 0)
        return at;

    uint8_t *label = pb_begin(at, SAMPLE_LABEL);
    return pb_end(pb_number(pb_number(label, LABEL_KEY, key), field, value), label);
}

void pprof_put_sample(PprofWriter *writer, const PprofThread *thread, PprofState state,
                      const PprofLocations *stack, uint64_t time_ns) {
    static const Word states[] = {
        [PPROF_BLOCKED] = WORD_BLOCKED, [PPROF_PREEMPTED] = WORD_PREEMPTED};
    uint8_t *at = reserve(writer, stack->count * VARINT_ROOM);
    if (!at)
        return;

    uint8_t *sample = pb_begin(at, PROFILE_SAMPLE);
    uint8_t *locations = at = pb_begin(sample, SAMPLE_LOCATIONS);
    ARRAY_FOREACH(location, stack)
        at = pb_varint(at, *location);

    uint8_t *values = pb_begin(pb_end(at, locations), SAMPLE_VALUES);
    at = pb_varint(values, state == PPROF_RUNNING ? time_ns : 0);
    at = pb_end(pb_varint(at, state == PPROF_RUNNING ? 0 : time_ns), values);

    at = put_label(at, WORD_PID, LABEL_NUMBER, (uint64_t)thread->pid);
    at = put_label(at, WORD_TID, LABEL_NUMBER, (uint64_t)thread->tid);
    at = put_label(at, WORD_PROCESS, LABEL_STRING, thread->process_name);
    at = put_label(at, WORD_THREAD, LABEL_STRING, thread->thread_name);
    at = put_label(at, WORD_STATE, LABEL_STRING, states[state]);
    pb_written(writer->buffer, pb_end(at, sample));
}

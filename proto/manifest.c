#include "proto/manifest.h"

#include <inttypes.h>
#include <signal.h>
#include <xxhash.h>

#include "common/io.h"
#include "common/text.h"

#define MANIFEST_MAX_BYTES (64 * MIB)

// clang-format off
static const Schema cpu_schema = SCHEMA(Cpu,
    FIELD(Cpu, vendor, "vendor"),
    FIELD(Cpu, family, "family"),
    FIELD(Cpu, model, "model"),
    FIELD(Cpu, stepping, "stepping"));

const Schema host_schema = SCHEMA(Host,
    FIELD(Host, name, "name"),
    FIELD(Host, kernel, "kernel"),
    OBJECT_FIELD(Host, cpu, "cpu", cpu_schema));

static const Schema clock_reading_schema = SCHEMA(ClockReading,
    FIELD(ClockReading, ns, "ns"),
    HEX_FIELD(ClockReading, tsc, "tsc"),
    FIELD(ClockReading, monotonic_ns, "monotonicNs"),
    FIELD(ClockReading, realtime_ns, "realtimeNs"));

static const Schema tsc_conversion_schema = SCHEMA(TscConversion,
    HEX_FIELD(TscConversion, zero, "zero"),
    FIELD(TscConversion, mult, "mult"),
    FIELD(TscConversion, shift, "shift"),
    HEX_FIELD(TscConversion, resumed_tsc, "resumedTsc", .optional = true),
    HEX_FIELD(TscConversion, resumed_ticks, "resumedTicks", .optional = true),
    HEX_FIELD(TscConversion, zero_before, "zeroBefore", .optional = true));

static const Schema address_range_schema = SCHEMA(AddressRange,
    HEX_FIELD(AddressRange, start, "start"),
    HEX_FIELD(AddressRange, end, "end"));

const Schema pt_settings_schema = SCHEMA(PtSettings,
    HEX_FIELD(PtSettings, config, "config"),
    FIELD(PtSettings, buffer_bytes, "bufferBytes"),
    FIELD(PtSettings, tsc, "tsc"),
    FIELD(PtSettings, mtc, "mtc"),
    FIELD(PtSettings, cyc, "cyc"),
    FIELD(PtSettings, return_compression, "returnCompression"),
    FIELD(PtSettings, mtc_period, "mtcPeriod"),
    FIELD(PtSettings, max_nonturbo_ratio, "maxNonturboRatio"),
    FIELD(PtSettings, tsc_art_numerator, "tscArtNumerator"),
    FIELD(PtSettings, tsc_art_denominator, "tscArtDenominator"),
    OBJECTS_FIELD(PtSettings, filters, "filters", address_range_schema));

static const Schema sample_settings_schema = SCHEMA(SampleSettings,
    FIELD(SampleSettings, frequency, "frequency"),
    FIELD(SampleSettings, buffer_bytes, "bufferBytes"),
    HEX_FIELD(SampleSettings, sample_type, "sampleType"),
    HEX_FIELD(SampleSettings, register_mask, "registerMask"),
    FIELD(SampleSettings, stack_bytes, "stackBytes"));

static const Schema switched_off_schema = SCHEMA(SwitchedOff,
    HEX_FIELD(SwitchedOff, address, "address"),
    FIELD(SwitchedOff, from_ns, "fromNs"));

static const Schema trail_settings_schema = SCHEMA(TrailSettings,
    FIELD(TrailSettings, buffer_bytes, "bufferBytes"),
    FIELD(TrailSettings, overhead, "overheadMillipercent", .optional = true),
    OBJECTS_FIELD(TrailSettings, switched_off, "switchedOff", switched_off_schema, .optional = true));

static const Schema history_schema = SCHEMA(ManifestHistory,
    FIELD(ManifestHistory, length_ns, "lengthNs"),
    FIELD(ManifestHistory, memory_bytes, "memoryBytes"),
    FIELD(ManifestHistory, hooked, "hooked"),
    FIELD(ManifestHistory, lost_events, "lostEvents"),
    FIELD(ManifestHistory, detail_from_ns, "detailFromNs", .optional = true));

const char *const trigger_kind_names[] = {"none", "program", "call", "slow", "exit", "stall", "crash", NULL};

const Schema manifest_trigger_schema = SCHEMA(ManifestTrigger,
    ENUM_FIELD(ManifestTrigger, kind, "kind", trigger_kind_names),
    FIELD(ManifestTrigger, tid, "tid", .optional = true),
    FIELD(ManifestTrigger, time_ns, "timeNs"),
    FIELD(ManifestTrigger, suppressed, "suppressed"),
    FIELD(ManifestTrigger, function, "function", .optional = true),
    HEX_FIELD(ManifestTrigger, address, "address", .optional = true),
    HEX_FIELD(ManifestTrigger, arguments, "arguments", .array = true, .optional = true),
    HEX_FIELD(ManifestTrigger, goroutine, "goroutine", .optional = true),
    FIELD(ManifestTrigger, start_ns, "startNs", .optional = true),
    FIELD(ManifestTrigger, duration_ns, "durationNs", .optional = true),
    FIELD(ManifestTrigger, threshold_ns, "thresholdNs", .optional = true),
    FIELD(ManifestTrigger, unfinished, "unfinished", .optional = true),
    FIELD(ManifestTrigger, status_known, "statusKnown", .optional = true),
    FIELD(ManifestTrigger, exit_code, "exitCode", .optional = true),
    FIELD(ManifestTrigger, signal, "signal", .optional = true));

static const Schema probe_schema = SCHEMA(ManifestProbe,
    FIELD(ManifestProbe, path, "path"),
    HEX_FIELD(ManifestProbe, offset, "offset"),
    FIELD(ManifestProbe, from_ns, "fromNs"),
    FIELD(ManifestProbe, to_ns, "toNs", .optional = true));

static const Schema process_schema = SCHEMA(ManifestProcess,
    FIELD(ManifestProcess, pid, "pid"),
    FIELD(ManifestProcess, inner_pid, "innerPid"),
    FIELD(ManifestProcess, uid, "uid"),
    FIELD(ManifestProcess, name, "name"),
    FIELD(ManifestProcess, exit_ns, "exitNs", .optional = true),
    FIELD(ManifestProcess, parent_pid, "parentPid", .optional = true));

static const Schema incident_schema = SCHEMA(ManifestIncident,
    FIELD(ManifestIncident, id, "id"),
    FIELD(ManifestIncident, size, "size"));

const Schema manifest_alert_schema = SCHEMA(ManifestAlert,
    FIELD(ManifestAlert, starts_at, "startsAt", .optional = true),
    FIELD(ManifestAlert, fingerprint, "fingerprint", .optional = true),
    FIELD(ManifestAlert, annotations, "annotations", .optional = true),
    FIELD(ManifestAlert, generator_url, "generatorURL", .optional = true));

const char *const waker_kind_names[] = {"unknown", "thread", "otherUser", "kernelThread",
                                        "interrupt", "lockOwner", NULL};
static const char *const mark_names[] = {"none", "fault", "signal", "panic", "exit", NULL};

static const Schema sender_schema = SCHEMA(ManifestSender,
    ENUM_FIELD(ManifestSender, kind, "kind", waker_kind_names),
    FIELD(ManifestSender, pid, "pid", .optional = true),
    FIELD(ManifestSender, name, "name", .optional = true));

static const Schema fault_schema = SCHEMA(ManifestFault,
    FIELD(ManifestFault, signal, "signal"),
    FIELD(ManifestFault, code, "code"),
    HEX_FIELD(ManifestFault, address, "address"),
    FIELD(ManifestFault, time_ns, "timeNs"),
    FIELD(ManifestFault, is_near_stack_pointer, "nearStackPointer", .optional = true));

const Schema manifest_death_schema = SCHEMA(ManifestDeath,
    FIELD(ManifestDeath, status_known, "statusKnown"),
    FIELD(ManifestDeath, exit_code, "exitCode", .optional = true),
    FIELD(ManifestDeath, signal, "signal", .optional = true),
    FIELD(ManifestDeath, by_oom_killer, "oomKiller", .optional = true),
    OBJECT_FIELD(ManifestDeath, sender, "sender", sender_schema, .optional = true),
    OBJECT_FIELD(ManifestDeath, fault, "fault", fault_schema, .optional = true),
    FIELD(ManifestDeath, tid, "tid", .optional = true),
    ENUM_FIELD(ManifestDeath, mark, "mark", mark_names, .optional = true));

static const Schema thread_schema = SCHEMA(ManifestThread,
    FIELD(ManifestThread, tid, "tid"),
    FIELD(ManifestThread, name, "name"),
    FIELD(ManifestThread, directory, "directory"),
    FIELD(ManifestThread, start_ns, "startNs"),
    FIELD(ManifestThread, end_ns, "endNs"),
    FIELD(ManifestThread, samples_from_ns, "samplesFromNs", .optional = true),
    FIELD(ManifestThread, waits_from_ns, "waitsFromNs", .optional = true),
    FIELD(ManifestThread, switches_from_ns, "switchesFromNs", .optional = true));

static const Schema mapping_schema = SCHEMA(ManifestMapping,
    HEX_FIELD(ManifestMapping, start, "start"),
    HEX_FIELD(ManifestMapping, end, "end"),
    HEX_FIELD(ManifestMapping, offset, "offset"),
    FIELD(ManifestMapping, since_ns, "sinceNs"),
    FIELD(ManifestMapping, path, "path"),
    FIELD(ManifestMapping, image, "image", .optional = true),
    FIELD(ManifestMapping, missing, "missing", .optional = true));

static const char *const gap_kinds[] = {"ptPaused", "sidebandLost", "threadMissed", "restart",
                                        "historyLost", "eventsLost", NULL};

const Schema manifest_gap_schema = SCHEMA(ManifestGap,
    ENUM_FIELD(ManifestGap, kind, "kind", gap_kinds),
    FIELD(ManifestGap, tid, "tid", .optional = true),
    FIELD(ManifestGap, from_ns, "fromNs"),
    FIELD(ManifestGap, to_ns, "toNs"),
    FIELD(ManifestGap, cause, "cause"));

static const Schema folded_schema = SCHEMA(ManifestFolded,
    FIELD(ManifestFolded, name, "name"),
    FIELD(ManifestFolded, count, "count"),
    FIELD(ManifestFolded, failed, "failed"),
    FIELD(ManifestFolded, life_ns, "lifeNs"),
    FIELD(ManifestFolded, cpu_ns, "cpuNs"));

static const Schema file_schema = SCHEMA(ManifestFile,
    FIELD(ManifestFile, path, "path"),
    FIELD(ManifestFile, size, "size"),
    FIELD(ManifestFile, checksum, "xxh128"));

const Schema manifest_schema = SCHEMA(Manifest,
    FIELD(Manifest, version, "version"),
    FIELD(Manifest, session, "session"),
    FIELD(Manifest, unit, "unit", .optional = true),
    FIELD(Manifest, group, "group", .optional = true),
    FIELD(Manifest, reason, "reason"),
    FIELD(Manifest, labels, "labels"),
    OBJECT_FIELD(Manifest, incident, "incident", incident_schema, .optional = true),
    OBJECT_FIELD(Manifest, alert, "alert", manifest_alert_schema, .optional = true),
    OBJECT_FIELD(Manifest, host, "host", host_schema),
    OBJECT_FIELD(Manifest, frozen_at, "frozenAt", clock_reading_schema),
    OBJECT_FIELD(Manifest, tsc, "tscConversion", tsc_conversion_schema),
    FIELD(Manifest, paused_ns, "pausedNs", .optional = true),
    FIELD(Manifest, covered_ns, "coveredNs", .optional = true),
    STRINGS_FIELD(Manifest, engines, "engines"),
    OBJECT_FIELD(Manifest, pt, "pt", pt_settings_schema, .optional = true),
    OBJECT_FIELD(Manifest, sample, "sample", sample_settings_schema, .optional = true),
    OBJECT_FIELD(Manifest, trail, "trail", trail_settings_schema, .optional = true),
    OBJECT_FIELD(Manifest, history, "history", history_schema, .optional = true),
    OBJECT_FIELD(Manifest, trigger, "trigger", manifest_trigger_schema, .optional = true),
    OBJECTS_FIELD(Manifest, probes, "probes", probe_schema, .optional = true),
    OBJECT_FIELD(Manifest, process, "process", process_schema),
    OBJECT_FIELD(Manifest, death, "death", manifest_death_schema, .optional = true),
    OBJECTS_FIELD(Manifest, threads, "threads", thread_schema),
    OBJECTS_FIELD(Manifest, mappings, "mappings", mapping_schema),
    OBJECTS_FIELD(Manifest, gaps, "gaps", manifest_gap_schema),
    OBJECTS_FIELD(Manifest, folded, "foldedProcesses", folded_schema, .optional = true),
    STRINGS_FIELD(Manifest, notes, "notes"),
    OBJECTS_FIELD(Manifest, files, "files", file_schema));
// clang-format on

/* A runtime that handles such a signal ends with 128 and its number, as a shell would report it. */
bool death_is_crash(const ManifestDeath *death) {
    int signal = death->signal ?: death->exit_code - 128;

    return death->status_known && (death->signal || death->exit_code) && signal != SIGTERM &&
           signal != SIGINT;
}

static int check_path(const char *path, Error *error) {
    if (path && (!*path || *path == '/' || skip_prefix(path, "..") || strstr(path, "/..")))
        return error_set(error, -EBADMSG, "'%s' is not a path inside the recording", path);
    return 0;
}

static int check(const Manifest *manifest, Error *error) {
    ARRAY_FOREACH(file, &manifest->files)
        if (check_path(file->path, error) < 0)
            return -EBADMSG;
    ARRAY_FOREACH(thread, &manifest->threads)
        if (check_path(thread->directory, error) < 0)
            return -EBADMSG;
    ARRAY_FOREACH(mapping, &manifest->mappings) {
        if (check_path(mapping->image, error) < 0)
            return -EBADMSG;
        if (mapping->end < mapping->start)
            return error_set(error, -EBADMSG, "the mapping of %s ends before it starts",
                             mapping->path);
    }
    return 0;
}

static int read_manifest_text(int dir_fd, Buffer *text) {
    _cleanup_close_ int path_fd = openat(dir_fd, MANIFEST_FILE, O_PATH | O_CLOEXEC);
    if (path_fd < 0)
        return negative_errno();

    _cleanup_close_ int fd = reopen_regular(path_fd);
    return fd < 0 ? fd : read_to_end(fd, MANIFEST_MAX_BYTES, text);
}

/* An editor may have put one there. */
static Bytes skip_byte_order_mark(Bytes text) {
    static const uint8_t mark[] = {0xef, 0xbb, 0xbf};

    if (text.size >= sizeof(mark) && memcmp(text.data, mark, sizeof(mark)) == 0)
        return (Bytes){text.data + sizeof(mark), text.size - sizeof(mark)};
    return text;
}

int manifest_load(int dir_fd, Manifest *ret, Error *error) {
    _cleanup_(array_clear) Buffer text = {0};
    _cleanup_json_ json_object *json = NULL;
    _cleanup_(manifest_clear) Manifest manifest = {0};

    int r = read_manifest_text(dir_fd, &text);
    if (r < 0)
        return error_set_errno(error, r, "cannot read " MANIFEST_FILE);

    r = json_parse_object(skip_byte_order_mark(buffer_bytes(&text)), &json, error);
    if (r < 0)
        return error_set(error, r, MANIFEST_FILE " is damaged: %s", error->text);

    int64_t version = json_object_get_int64(json_object_object_get(json, "version"));
    if (version > RECORDING_FORMAT_VERSION)
        return error_set(error, -EPROTONOSUPPORT,
                         "the recording has format version %" PRId64
                         " and this pttrace reads up to %d; upgrade pttrace",
                         version, RECORDING_FORMAT_VERSION);

    r = schema_read(&manifest_schema, json, UNKNOWN_KEYS_IGNORED, &manifest, error);
    if (r >= 0 && manifest.version == 0)
        r = error_set(error, -EBADMSG, "there is no format version 0");
    if (r >= 0)
        r = check(&manifest, error);
    if (r < 0)
        return error_set(error, r, MANIFEST_FILE " is damaged: %s", error->text);

    *ret = TAKE_STRUCT(manifest);
    return 0;
}

int manifest_save(const Manifest *manifest, int dir_fd, Error *error) {
    _cleanup_json_ json_object *json = schema_write(&manifest_schema, manifest);
    const char *text = json ? json_to_pretty(json) : NULL;
    if (!text)
        return error_oom(error);

    _cleanup_close_ int fd =
        openat(dir_fd, MANIFEST_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
    int r = fd < 0 ? negative_errno() : write_all(fd, text, strlen(text));
    if (r >= 0)
        r = write_all(fd, "\n", 1);
    return r < 0 ? error_set_errno(error, r, "cannot write " MANIFEST_FILE) : 0;
}

Checksum checksum_of(Bytes bytes) {
    XXH128_hash_t hash = XXH3_128bits(bytes.data, bytes.size);
    Checksum checksum;

    snprintf(checksum.text, sizeof(checksum.text), "%016" PRIx64 "%016" PRIx64, hash.high64,
             hash.low64);
    return checksum;
}

int manifest_add_file(Manifest *manifest, const char *path, uint64_t size,
                      const Checksum *checksum) {
    _cleanup_free_ char *path_copy = strdup(path), *text = strdup(checksum->text);

    if (!path_copy || !text)
        return -ENOMEM;
    return ARRAY_PUSH(&manifest->files, (ManifestFile){TAKE_PTR(path_copy), size, TAKE_PTR(text)});
}

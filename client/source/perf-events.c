#include "client/source/perf-events.h"

static uint64_t trailer_of(const struct perf_event_attr *attr) {
    return attr->sample_id_all ? attr->sample_type : 0;
}

int perf_events_add(PerfEvents *events, Bytes attr_bytes, Bytes ids) {
    struct perf_event_attr attr;

    bytes_read_versioned(attr_bytes, &attr, sizeof(attr));
    for (Cursor cursor = cursor_over(ids);
         cursor.left >= sizeof(uint64_t) && events->ids.count < events->max_ids;)
        if (ARRAY_PUSH(&events->ids, (EventId){cursor_u64(&cursor), trailer_of(&attr)}) < 0)
            return -ENOMEM;
    return ARRAY_PUSH(&events->attrs, attr);
}

void perf_events_clear(PerfEvents *events) {
    array_clear(&events->attrs);
    array_clear(&events->ids);
}

const struct perf_event_attr *perf_events_find_pt(const PerfEvents *events) {
    ARRAY_FOREACH(attr, &events->attrs)
        if (events->info.kind == AUXTRACE_INTEL_PT && attr->type == events->info.pmu_type)
            return attr;
    return NULL;
}

/* Events with unlike trailers end them with an id. perf's own records have the first event's. */
static uint64_t find_trailer(const PerfEvents *events, Bytes body) {
    uint64_t usual = trailer_of(&events->attrs.items[0]), id;

    if (!(usual & PERF_SAMPLE_IDENTIFIER) || body.size < sizeof(id))
        return usual;

    memcpy(&id, body.data + body.size - sizeof(id), sizeof(id));
    size_t n = ARRAY_COUNT_UP_TO(&events->ids, id, id);
    return n > 0 && events->ids.items[n - 1].id == id ? events->ids.items[n - 1].trailer : usual;
}

static void read_trailer(Sideband *sideband, uint64_t fields) {
    const uint64_t ids = PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID;
    const uint64_t all =
        PERF_SAMPLE_TID | PERF_SAMPLE_TIME | ids | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
    Cursor cursor = cursor_over(sideband->record.body);

    cursor_skip(&cursor, cursor.left - __builtin_popcountll(fields & all) * sizeof(uint64_t));
    if (fields & PERF_SAMPLE_TID) {
        sideband->origin.pid = (pid_t)cursor_u32(&cursor);
        sideband->origin.tid = (pid_t)cursor_u32(&cursor);
    }
    if (fields & PERF_SAMPLE_TIME)
        sideband->origin.time = cursor_u64(&cursor);
    cursor_skip(&cursor, __builtin_popcountll(fields & ids) * sizeof(uint64_t));
    sideband->cpu = fields & PERF_SAMPLE_CPU ? (int32_t)cursor_u32(&cursor) : -1;
}

static int note_loss(PerfFile *file, const Sideband *aux) {
    Cursor cursor = cursor_over(aux->record.body);
    AuxLoss loss = {file->per_cpu ? aux->cpu : aux->origin.tid, cursor_u64(&cursor)};

    loss.offset += cursor_u64(&cursor);
    if (!(cursor_u64(&cursor) & (PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL)))
        return 0;
    return ARRAY_PUSH(&file->losses, loss);
}

static int compare_ids(const void *a, const void *b) {
    return COMPARE(((const EventId *)a)->id, ((const EventId *)b)->id);
}

static int read_trailers(PerfEvents *events, PerfFile *file) {
    ARRAY_SORT(&events->ids, compare_ids);
    ARRAY_FOREACH(sideband, &file->sideband) {
        read_trailer(sideband, find_trailer(events, sideband->record.body));
        file->end_ns = MAX(file->end_ns, sideband->origin.time);
        if (sideband->record.type == PERF_RECORD_AUX && note_loss(file, sideband) < 0)
            return -ENOMEM;
    }
    return 0;
}

static void describe_pt(const PtInfo *info, const struct perf_event_attr *attr, PerfFile *file,
                        Manifest *manifest) {
    uint64_t period_bits = info->mtc_period_bits;

    manifest->pt = (PtSettings){
        .config = attr->config,
        .tsc = attr->config & info->tsc_bit,
        .mtc = attr->config & info->mtc_bit,
        .cyc = attr->config & info->cyc_bit,
        .return_compression = !(attr->config & info->noretcomp_bit),
        .mtc_period =
            period_bits ? (attr->config & period_bits) >> __builtin_ctzll(period_bits) : 0,
        .max_nonturbo_ratio = (uint32_t)info->nonturbo_ratio,
        .tsc_art_numerator = (uint32_t)info->art_numerator,
        .tsc_art_denominator = (uint32_t)info->art_denominator,
    };
    if (info->has_time_zero)
        manifest->tsc = (TscConversion){info->time_zero, info->time_mult, info->time_shift};
    if (manifest->frozen_at.tsc != 0)
        file->end_ns = tsc_to_ns(&manifest->tsc, manifest->frozen_at.tsc);

    file->per_cpu = info->per_cpu;
    file->snapshots = info->snapshots;
    file->starts_at_exec = attr->enable_on_exec;
    file->has_kernel = !attr->exclude_kernel;
    file->timed =
        manifest->pt.tsc && manifest->tsc.mult != 0 && (trailer_of(attr) & PERF_SAMPLE_TIME);
}

int perf_events_apply(PerfEvents *events, const struct perf_event_attr *pt, PerfFile *file,
                      Manifest *manifest) {
    describe_pt(&events->info, pt, file, manifest);
    return read_trailers(events, file);
}

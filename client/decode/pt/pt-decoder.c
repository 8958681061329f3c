#include "client/decode/pt/pt-decoder.h"

#include "client/decode/pt/pt-pool.h"
#include "client/decode/pt/pt-probes.h"
#include "client/decode/pt/pt-reader.h"

TimeQuality pt_time_quality(const Manifest *manifest) {
    const PtSettings *settings = &manifest->pt;

    if (!settings->tsc || manifest->tsc.mult == 0)
        return TIME_NONE;

    /* Without its ratio, libipt silently ignores either kind of packet. */
    bool mtc =
        settings->mtc && settings->tsc_art_numerator > 0 && settings->tsc_art_denominator > 0;
    bool cyc = settings->cyc && settings->max_nonturbo_ratio > 0;
    return mtc || cyc ? TIME_MEASURED : TIME_COARSE;
}

bool pt_has_fast_path(const Trace *trace) {
    return trace->options.decoder == DECODER_AUTO && !trace->options.inline_frames;
}

int pt_first_time(const Trace *trace, const TraceThread *thread, uint64_t *ret_ns) {
    const Manifest *manifest = thread_manifest(trace, thread);
    Bytes stream = thread_stream(thread, PT_FILE);

    if (pt_time_quality(manifest) == TIME_NONE)
        return -ENODATA;

    for (size_t psb = pt_find_psb(stream, 0); psb < stream.size;) {
        Piece piece = pt_piece_at(stream, psb);

        if (piece.header.has_tsc) {
            uint64_t next_ns =
                piece.next.has_tsc ? pt_time_ns(manifest, piece.next.tsc) : UINT64_MAX;

            *ret_ns = MIN(pt_time_ns(manifest, piece.header.tsc), next_ns);
            return 0;
        }
        psb += piece.bytes.size;
    }
    return -ENODATA;
}

/* Where tracing is first on. -ENODATA if it never is, and -EBADMSG if the packets cannot tell. */
static int first_address(const Manifest *manifest, Bytes stream, uint64_t *ret) {
    _cleanup_(pt_reader_clear) PtReader reader;
    struct pt_packet packet;

    if (pt_reader_init(&reader, manifest, stream) < 0)
        return -ENOMEM;

    int status = pt_reader_enter(&reader, pt_find_psb(stream, 0));
    if (status < 0)
        return -EBADMSG;
    while (!reader.tracing && (status = pt_reader_next(&reader, &packet)) >= 0)
        if (packet.type == ppt_ovf)
            return -EBADMSG;
    if (status < 0)
        return status == -pte_eos ? -ENODATA : -EBADMSG;

    *ret = reader.ip;
    return 0;
}

/* Timing packets flow outside the filter too, so such a stream is far from empty. */
static const char *explain_silence(const Trace *trace) {
    uint64_t address;

    if (!ARRAY_FIND(process, &trace->processes, process->manifest->pt.filters.count > 0))
        return NULL;

    ARRAY_FOREACH(thread, &trace->threads) {
        const Manifest *manifest = thread_manifest(trace, thread);
        Bytes stream = thread_stream(thread, PT_FILE);

        if (stream.size > 0 && first_address(manifest, stream, &address) != -ENODATA)
            return NULL;
    }
    return "The code that --filter names was never entered in the time that the recording holds.";
}

/* A ring starts out zeroed, and zero is PAD. */
static bool is_padding(Bytes stream) {
    for (size_t i = 0; i < stream.size; i++)
        if (stream.data[i] != 0)
            return false;
    return true;
}

static void free_pool(void *pool) {
    pt_pool_free(pool);
}

static PtPool *pool_of(Trace *trace, const Manifest *manifest) {
    PtPool *pool;

    if (trace->decoder_cache.manifest != manifest)
        decoder_cache_clear(&trace->decoder_cache);
    if (!trace->decoder_cache.object &&
        pt_pool_new(trace, manifest, pt_time_quality(manifest) != TIME_NONE, &pool) >= 0)
        trace->decoder_cache = (DecoderCache){pool, free_pool, manifest};
    return trace->decoder_cache.object;
}

int pt_decode_thread(Trace *trace, const TraceThread *thread, FlowSink *sink, Error *error) {
    const Manifest *manifest = thread_manifest(trace, thread);
    PtPool *pool = pool_of(trace, manifest);
    uint64_t start_ns = thread->info->start_ns;
    Bytes stream = thread_stream(thread, PT_FILE);
    uint64_t address;
    ProbeFilter probes;
    Join join;

    if (!pool)
        return error_oom(error);
    if (manifest->probes.count > 0) {
        if (probe_filter_init(&probes, trace, thread, sink, error) < 0)
            return -ENOMEM;
        sink = &probes.sink;
    }

    (void)pt_first_time(trace, thread, &start_ns);
    join_init(&join, thread, pt_pool_flow(pool), start_ns, sink, error);
    if (pt_find_psb(stream, 0) == stream.size && !is_padding(stream))
        join_add_gap(&join, "the trace holds no PSB packet to start from; try a larger --buffer");
    if (trace->kernel_lacks_code && first_address(manifest, stream, &address) >= 0 &&
        address_is_kernel(address)) {
        const Symbol *state = symbol_pool_state(trace->symbols, KERNEL_IMAGE);
        if (!state)
            return error_oom(error);
        join_begin_away(&join, state);
    }

    if (pt_pool_decode(pool, thread, &join) < 0 && join.result >= 0)
        return error_oom(error);
    return join_finish(&join);
}

static uint64_t whole_from(const Trace *trace, const TraceThread *thread) {
    uint64_t first_ns;

    if (thread_stream(thread, PT_FILE).size != thread_manifest(trace, thread)->pt.buffer_bytes)
        return thread->info->start_ns;
    if (pt_first_time(trace, thread, &first_ns) < 0 || first_ns < thread->info->start_ns)
        return WHOLE_FROM_UNKNOWN;
    return first_ns;
}

static bool describe(const Trace *trace, Track *track) {
    track->time_quality = pt_time_quality(thread_manifest(trace, track->thread));
    track->slow = !pt_has_fast_path(trace);
    track->bytes = thread_stream(track->thread, PT_FILE).size;
    track->decode = pt_decode_thread;
    return track->bytes > 0;
}

static Activity activity(const Trace *trace, const TraceThread *thread) {
    if (thread_stream(thread, PT_FILE).size > 0)
        return ACTIVITY_RAN;
    return thread_manifest(trace, thread)->pt.filters.count > 0 ? ACTIVITY_POSSIBLE
                                                                : ACTIVITY_NONE_SEEN;
}

static int patch_code(const Manifest *manifest, Regions *mappings) {
    return strings_contain(&manifest->engines, "pt") ? pt_probes_patch(&manifest->probes, mappings)
                                                     : 0;
}

const DecoderType pt_decoder = {
    "pt", {{PT_FILE, .whole_from = whole_from}}, describe, activity, patch_code, explain_silence};

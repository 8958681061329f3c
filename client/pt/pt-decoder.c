#include "client/pt/pt-decoder.h"

#include "client/pt/pt-libipt.h"
#include "client/pt/pt-stream.h"

DEFINE_CLEANUP(struct pt_packet_decoder *, pt_pkt_free_decoder)

TimeQuality pt_time_quality(const Trace *trace) {
    const PtSettings *settings = &trace->manifest.pt;

    if (!settings->tsc || trace->manifest.tsc.mult == 0)
        return TIME_NONE;

    /* Without its ratio, libipt silently ignores either kind of packet. */
    bool mtc =
        settings->mtc && settings->tsc_art_numerator > 0 && settings->tsc_art_denominator > 0;
    bool cyc = settings->cyc && settings->max_nonturbo_ratio > 0;
    return mtc || cyc ? TIME_MEASURED : TIME_COARSE;
}

static bool find_tsc_after(struct pt_packet_decoder *packets, size_t psb, uint64_t *ret_tsc) {
    struct pt_packet packet;

    if (pt_pkt_sync_set(packets, psb) < 0)
        return false;

    while (pt_pkt_next(packets, &packet, sizeof(packet)) >= 0 && packet.type != ppt_psbend)
        if (packet.type == ppt_tsc) {
            *ret_tsc = packet.payload.tsc.tsc;
            return true;
        }
    return false;
}

int pt_first_time(const Trace *trace, const TraceThread *thread, uint64_t *ret_ns) {
    Bytes stream = thread->pt;
    size_t psb = pt_stream_find_psb(stream, 0);

    if (pt_time_quality(trace) == TIME_NONE || psb == stream.size)
        return -ENODATA;

    struct pt_config config = pt_stream_config(&trace->manifest, stream);
    _cleanup_(pt_pkt_free_decoderp) struct pt_packet_decoder *packets =
        pt_pkt_alloc_decoder(&config);
    if (!packets)
        return -ENOMEM;

    for (uint64_t tsc; psb < stream.size; psb = pt_stream_find_psb(stream, psb + PSB_BYTES))
        if (find_tsc_after(packets, psb, &tsc)) {
            *ret_ns = pt_stream_time_ns(&trace->manifest, tsc);
            return 0;
        }
    return -ENODATA;
}

/* A ring starts out zeroed, and zero is PAD. */
static bool is_padding(Bytes stream) {
    for (size_t i = 0; i < stream.size; i++)
        if (stream.data[i] != 0)
            return false;
    return true;
}

int pt_decode_thread(Trace *trace, const TraceThread *thread, FlowSink *sink, Error *error) {
    _cleanup_free_ PtFlow *flow = NULL;
    uint64_t start_ns = thread->info->start_ns;

    if (pt_first_time(trace, thread, &start_ns) == -ENOMEM)
        return error_oom(error);

    int r = pt_flow_new(trace, thread, pt_time_quality(trace) != TIME_NONE, start_ns, sink, &flow,
                        error);
    if (r < 0)
        return r;

    if (pt_stream_find_psb(thread->pt, 0) == thread->pt.size && !is_padding(thread->pt))
        pt_flow_gap(flow, 0, "the trace holds no PSB packet to start from; try a larger --buffer");
    else if (pt_libipt_decode(flow, thread->pt) < 0)
        return error_oom(error);
    return pt_flow_end(flow);
}

#include "tests/guest/support/stream.h"

#include <intel-pt.h>
#include <inttypes.h>
#include <x86intrin.h>

enum { TSC_PACKET_BYTES = 7 };

typedef struct Call {
    uint64_t target;
    size_t offset;
} Call;

struct Stream {
    uint8_t *data;
    size_t size;
    size_t taken;
    struct pt_packet_decoder *decoder; /* stands at `taken` */
    ARRAY(Call) calls;
    ARRAY(size_t) psb_offsets;
};

static void stream_free(void *object) {
    Stream *stream = object;

    pt_pkt_free_decoder(stream->decoder);
    array_clear(&stream->calls);
    array_clear(&stream->psb_offsets);
    free(stream);
}

/* After the first, each line reads KIND FROM TO NS OFFSET. */
static void load_truth(Stream *stream, char *text) {
    strsep(&text, "\n");
    for (char *line; (line = strsep(&text, "\n")) && *line;) {
        const char *kind = strsep(&line, " ");
        uint64_t numbers[4];
        int r = 0;

        for (size_t i = 0; i < ELEMENTSOF(numbers); i++)
            numbers[i] = strtoull(line, &line, 0);
        if (streq(kind, "call"))
            r = ARRAY_PUSH(&stream->calls, (Call){.target = numbers[1], .offset = numbers[3]});
        if (streq(kind, "psb"))
            r = ARRAY_PUSH(&stream->psb_offsets, numbers[3]);
        if (r < 0)
            cr_assert_fail("out of memory");
    }
}

Stream *stream_load(unsigned thread) {
    Bytes bytes = read_file(format("/opt/tests/streams/%u.pt", thread));
    Stream *stream = at_teardown(stream_free, calloc(1, sizeof(*stream)));

    stream->data = (uint8_t *)bytes.data;
    stream->size = bytes.size;
    stream->decoder = pt_pkt_alloc_decoder(
        &(struct pt_config){sizeof(struct pt_config), stream->data, stream->data + bytes.size});
    cr_assert_eq(pt_pkt_sync_set(stream->decoder, 0), 0);
    load_truth(stream, read_text(format("/opt/tests/streams/%u.truth", thread)));
    return stream;
}

Bytes stream_take(Stream *stream, size_t size) {
    const size_t start = stream->taken;
    struct pt_packet packet = {0};
    uint64_t shift = 0;

    while (stream->taken < start + size || packet.type != ppt_tip_pgd) {
        if (pt_pkt_next(stream->decoder, &packet, sizeof(packet)) < 0)
            cr_assert_fail("the rehearsal is too short: %zu bytes", stream->size);
        stream->taken += packet.size;
        if (packet.type != ppt_tsc)
            continue;

        shift = shift ?: __rdtsc() - packet.payload.tsc.tsc;
        uint64_t tsc = packet.payload.tsc.tsc + shift;
        memcpy(stream->data + stream->taken - TSC_PACKET_BYTES, &tsc, TSC_PACKET_BYTES);
    }
    return (Bytes){stream->data + start, stream->taken - start};
}

/* Decoding can begin at the first PSB that the ring still holds. */
static const Call *first_decodable_call(const Stream *stream, size_t ring_size) {
    const size_t *psb = stream->psb_offsets.items;
    const Call *call = stream->calls.items;

    while (*psb + ring_size < stream->taken)
        psb++;
    while (call->offset <= *psb)
        call++;
    return call;
}

void stream_assert_decoded(const Stream *stream, size_t ring_size, json_object *events, pid_t tid) {
    const Call *first = first_decodable_call(stream, ring_size), *end = first, *call = first;

    while (end < stream->calls.items + stream->calls.count && end->offset <= stream->taken)
        end++;
    cr_assert_gt(end - first, 100, "too few calls to prove anything");

    for (size_t i = 0; i < json_object_array_length(events); i++) {
        json_object *event = json_object_array_get_idx(events, i);

        if (int_at(event, "/tid") != tid || !streq(text_at(event, "/kind"), "call"))
            continue;
        if (call == end)
            cr_assert_fail("a call too many: %s", json_to_line(event));
        if (strtoull(text_at(event, "/address"), NULL, 0) != call->target)
            cr_assert_fail("call %td went to 0x%" PRIx64 ", not %s", call - first, call->target,
                           json_to_line(event));
        call++;
    }
    cr_assert_eq(call, end, "thread %d has %td calls of %td", tid, call - first, end - first);
}

#include "client/decode/pt/pt-encode.h"

size_t pt_encode(const OptionalPacket *packets, size_t count, uint8_t *buffer, size_t capacity) {
    struct pt_encoder *encoder =
        pt_alloc_encoder(&(struct pt_config){sizeof(struct pt_config), buffer, buffer + capacity});
    uint64_t size = 0;

    if (!encoder)
        return 0;

    for (size_t i = 0; i < count; i++)
        if (packets[i].wanted)
            pt_enc_next(encoder, &packets[i].packet);
    pt_enc_get_offset(encoder, &size);
    pt_free_encoder(encoder);
    return size;
}

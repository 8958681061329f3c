#include "client/decode/decoders.h"

#include "client/decode/pt/pt-decoder.h"
#include "client/decode/sample/sample-decoder.h"
#include "client/decode/trail/camtrail-decoder.h"
#include "client/decode/trail/trail-decoder.h"

/* Smaller streams go first, for the sake of sinks that keep one track to merge it with the next. */
const DecoderType *const decoders[] = {
    &sample_decoder, &camtrail_decoder, &trail_decoder, &pt_decoder, NULL,
};

const char *track_engine(size_t index) {
    for (size_t i = ELEMENTSOF(decoders) - 1; i-- > 0;)
        if (index-- == 0)
            return decoders[i]->engine;
    return NULL;
}

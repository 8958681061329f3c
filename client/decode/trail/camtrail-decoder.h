/* camtrail's records to flow events. It notes each function's entry, and nothing else. */
#pragma once

#include "client/timeline/decoder.h"

/* Its kinds of stream. */
#define CAMTRAIL_RECORDS "camtrail"
#define CAMTRAIL_INDEX "camtrail.idx"

extern const DecoderType camtrail_decoder;

/* The file has no header, so this goes by whether most of it makes sense as records. */
bool camtrail_is_plausible(Bytes file);

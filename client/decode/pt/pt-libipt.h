/* The reference decoder, on libipt's block decoder. It knows every packet and erratum. */
#pragma once

#include "client/decode/pt/pt-flow.h"
#include "client/decode/pt/pt-image.h"

/* Decodes a prepared piece, and spoils it. Damage becomes gaps; other failures are the flow's. */
void pt_libipt_decode(PtFlow *flow, CodeImage *image, Bytes packets);

/* The reference decoder, on libipt's block decoder. It knows every packet and erratum. */
#pragma once

#include "client/pt/pt-flow.h"
#include "client/pt/pt-image.h"

/* Decodes a prepared piece, and spoils it. Damage becomes gaps; other failures are the flow's. */
void pt_libipt_decode(PtFlow *flow, CodeImage *image, Bytes packets);

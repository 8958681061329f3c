/* The fast decoder: follows links between blocks, and knows only what an undamaged trace holds. */
#pragma once

#include "client/decode/pt/pt-flow.h"
#include "client/decode/pt/pt-graph.h"

/*
 * Decodes a prepared piece to exactly the events that pt_libipt_decode()
 * gives. At anything unusual it returns false, and leaves the flow as it was.
 */
bool pt_fast_decode(PtFlow *flow, Graph *graph, Bytes packets);

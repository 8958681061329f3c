/* Follows a PT stream with libipt's block decoder. */
#pragma once

#include "client/pt/pt-flow.h"

/* Damage becomes gaps. Fails only without memory; a failure in `flow` just ends the work early. */
int pt_libipt_decode(PtFlow *flow, Bytes stream);

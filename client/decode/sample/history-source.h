/* Samples and waits from a recording's history, where they are already unwound and in order. */
#pragma once

#include "client/timeline/slice.h"

FlowDecoder sample_decode_history;

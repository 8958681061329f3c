/* Lays a snapshot out as the files of a recording. */
#pragma once

#include "daemon/engine/engine.h"

/* Blocks. `manifest` has what the loop knows, and gains the rest. The visit must be authorised. */
int recording_write(const Store *store, Capture *capture, Manifest *manifest, Visit *visit,
                    RecordingInfo *ret, Error *error);

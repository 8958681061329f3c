/* What a recording keeps of an alert beside its labels, cut to fit. */
#pragma once

#include "client/alerts/alert.h"
#include "proto/manifest.h"

/*
 * Copies as much as takes `room` bytes in JSON, which must be a few KiB at least. The longest
 * annotations are cut first, and then end in an ellipsis. Returns 1 if anything is missing.
 */
int alert_details(const Alert *alert, size_t room, ManifestAlert *ret);

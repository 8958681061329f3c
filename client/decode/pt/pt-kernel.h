/*
 * Another tool's trace may include the kernel without holding its code. The kernel's branches
 * cannot be followed then, so their packets are taken out. What remains is what the CPU would have
 * written had it traced user code alone, with every compressed return still in its place.
 */
#pragma once

#include "common/array.h"
#include "proto/manifest.h"

/* Shortens a prepared piece in place. 0 or -ENOMEM. */
int pt_remove_kernel(const Manifest *manifest, Bytes *packets);

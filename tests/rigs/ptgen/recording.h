/* Packs a run as the recording that pttraced would have made of it. */
#pragma once

#include "tests/rigs/ptgen/run.h"

/* Creates `directory`. */
int recording_write(const Run *run, const char *directory, Error *error);

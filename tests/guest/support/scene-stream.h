/*
 * Plays the CPU's part for the puppet's scene. The packets are as awkward as real ones: a stray FUP
 * in the PSB, a change of frequency, an interrupt, and MTC packets whether or not anything is
 * traced.
 */
#pragma once

#include "tests/guest/puppet/protocol.h"
#include "tests/support/support.h"

/*
 * The packets that a CPU would write if the process played the answer's scene now. They follow the
 * timing and the address filter that the device had, and stop at each int3 that is in the code.
 */
Bytes stream_of_scene(pid_t pid, const Answer *answer);

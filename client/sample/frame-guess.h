/* Finds frames by reading machine code, where the CFI or the register that it needs is missing. */
#pragma once

#include "client/sample/machine.h"
#include "client/sample/sites.h"

/*
 * For the innermost function, without CFI: leaves it if it has not set up its frame pointer, which
 * then is still its caller's.
 */
bool guess_leave_frameless(Sites *sites, const Site *site, Machine *machine);

/* Sets rbp for a function that keeps a frame pointer, if its return address can be told. */
bool guess_frame_pointer(Sites *sites, const Site *site, Machine *machine);

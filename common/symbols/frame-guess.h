/* Finds frames by reading machine code, where the CFI or the register that it needs is missing. */
#pragma once

#include "common/symbols/machine.h"
#include "common/symbols/sites.h"

/*
 * For the innermost function, without CFI: leaves it if it has not set up its frame pointer, which
 * then is still its caller's.
 */
bool guess_leave_frameless(Sites *sites, const Site *site, Machine *machine);

/* Sets rbp for a function that keeps a frame pointer, if its return address can be told. */
bool guess_frame_pointer(Sites *sites, const Site *site, Machine *machine);

/*
 * For the innermost function, without CFI: corrects an rbp that leads to no caller. Go's assembly,
 * such as its hashes, saves the register and then uses it for something else.
 */
void guess_borrowed_frame_pointer(Sites *sites, const Site *site, Machine *machine);

/* For a caller: leaves it if it is one of the stubs by which `python -X perf` names functions. */
bool guess_leave_python_trampoline(Machine *machine);

/*
 * A function without a frame pointer hides its caller from the chain of them, which goes on at
 * `return_address`. If the function that was called there calls `callee`, returns an address in it:
 * that call's, or the function's first if there are several. Otherwise 0.
 */
uint64_t guess_hidden_caller(Sites *sites, const SymbolSpan *callee, uint64_t return_address);

/* Reads machine code to find the instructions by which a call can end. */
#pragma once

#include "common/symbols/elf-symbols.h"
#include "proto/probe-site.h"

/* A function's code. A compiler may have moved its rare paths to a second piece. */
typedef struct FunctionCode {
    ElfFunction hot, cold;
} FunctionCode;

/* Adds a PROBE_RET for each return. Returns 1 if the function may also end by a jump, or else 0. */
int exits_add_returns(Elf *elf, const FunctionCode *code, ProbeSites *sites);

/* Adds a PROBE_LANDING for each jump to another stack in the function, or in those that it calls.
 */
int exits_add_landings(Elf *elf, const ElfFunction *function, ProbeSites *sites);

/* Adds the site, unless it is there already. -ENOENT if the address is not in the file. */
int sites_add(ProbeSites *sites, Elf *elf, uint64_t address, ProbeRole role);

/* The bounds of functions as .eh_frame tells them, which survive stripping. */
#pragma once

#include "common/symbols/function-table.h"

int eh_frame_add_functions(Elf *elf, Functions *functions);

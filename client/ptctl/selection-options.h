/* The values of --thread, --from and --to, as people type them. */
#pragma once

#include "common/options.h"

OptionParser option_threads; /* ThreadChoice: adds "12", "12,13" or "12 13" */
OptionParser option_moment;  /* Moment: "1.5ms", "-2ms", "@422896530300" or "@422.9s" */

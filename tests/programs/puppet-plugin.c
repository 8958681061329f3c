/* Built twice, with PLUGIN_WORK set to two names, so that the two can be told apart. */
#include "tests/programs/spin.h"

SPINNER(PLUGIN_WORK)

void spin_in_plugin(void);

void spin_in_plugin(void) {
    PLUGIN_WORK();
    __asm__ volatile(""); /* No tail call. */
}

/* Saves the watches that callers have asked for, for the next daemon. Drop-ins need no saving. */
#pragma once

#include "daemon/unit/units.h"

/* Both leave the writing to a job. */
void watch_enrol(UnitWatch *watch);
void watch_strike_off(UnitWatch *watch);

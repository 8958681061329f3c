/* Keeps the watches that callers have asked for on the roster. Drop-ins need no entry there. */
#pragma once

#include "daemon/unit/units.h"

/* Both leave the writing to a job. */
void watch_enrol(UnitWatch *watch);
void watch_strike_off(UnitWatch *watch);

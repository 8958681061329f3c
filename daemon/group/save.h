/* Saves the watches that callers have asked for, for the next daemon. Drop-ins need no saving. */
#pragma once

#include "daemon/group/units.h"

/* Both leave the writing to a job. */
void watch_save(UnitWatch *watch);
void watch_forget(UnitWatch *watch);

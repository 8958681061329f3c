/* Brings the unit watches into line with sessions.d. */
#pragma once

#include "daemon/group/units.h"

/* Reads the files in a job, and logs the outcome. Reloads take effect in order. */
void units_reload(Units *units);

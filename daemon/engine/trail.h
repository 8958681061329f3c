/* The trail engine switches on the rings that libpttrail keeps inside the process. */
#pragma once

#include "daemon/engine/engine.h"
#include "daemon/engine/trail-area.h"

/* NULL unless the trail engine is among them. */
const TrailArea *engines_trail_area(const Engines *engines);

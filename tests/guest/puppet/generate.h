/* The puppet as a JIT compiler. */
#pragma once

#include "tests/guest/puppet/scene.h"

/* Writes a scene into fresh memory, and its names to /tmp/perf-PID.map. */
PlayScene *generate_scene(CodeMemory memory);

/* CPython 3.11 to 3.13. walk.h tells how its frames are found. */
#pragma once

#include "common/runtimes/runtime.h"

extern const RuntimeType python_runtime;

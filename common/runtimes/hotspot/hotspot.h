/*
 * HotSpot, the JVM of OpenJDK, in versions 17 and 21.
 *
 * Java's frames lie on the native stack, so the unwinder walks them in the hook's copy of it, and
 * asks frames.c at each address in the JVM's code cache. Only what is stable is read from the
 * process later: the blobs of that cache (code-cache.c), what the compilers noted of their code
 * (scopes.c), and methods with their names (methods.c). libjvm's own tables say where each field
 * is (layout.c). The hook adds what a wait was for (hook.h, waits.c).
 */
#pragma once

#include "common/runtimes/runtime.h"

extern const RuntimeType hotspot_runtime;

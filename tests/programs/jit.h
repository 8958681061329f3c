/* What tests know of jit.c: how often it calls, and how far apart its three functions lie. */
#pragma once

enum { JIT_ROUNDS = 50, JIT_SLOT_BYTES = 32 };

/* The arguments that caller.c passes to every function. */
#pragma once

#define CALLER_INTEGER 0x5eed
#define CALLER_REAL 1.5
#define CALLER_REAL_BITS 0x3ff8000000000000

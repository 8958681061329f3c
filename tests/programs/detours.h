/* What the programs that take detours share. */
#pragma once

enum { ROUNDS = 1000 };

#ifdef __clang__
#define OPAQUE __attribute__((noinline))
#else
#define OPAQUE __attribute__((noipa))
#endif

#define FRAME(name) OPAQUE void name(void)

/* After a call, keeps it from becoming a jump. */
#define KEEP_FRAME() __asm__ volatile("")

FRAME(mark) {
    KEEP_FRAME();
}

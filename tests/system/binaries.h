/* What the tests of toolchains share. */
#pragma once

#include "tests/system/sampling.h"

/* Whether $PTTRACE_EVERY_TOOLCHAIN asks for all the ways to build, and not just CI's sample. */
bool wants_every_toolchain(void);

/* Makes the directories that `to` needs. */
void move(const char *from, const char *to);

/* As sstrip does. */
void drop_section_headers(const char *path);

/* The number of the first line that has `text`. */
int64_t line_with(const char *path, const char *text);

/* Of the time on the CPU in stacks that contain `part`, the percentage that contains `whole`. */
double share_of_stacks(const char *folded, const char *part, const char *whole);

/* A finished Profile, for people and for scripts. */
#pragma once

#include "client/report/profile.h"

/* Shows at most `top` functions for each engine. Write errors are left in the stream. */
void report_print(const Trace *trace, const Profile *profile, size_t top, FILE *out);

/* NULL without memory. */
json_object *report_to_json(const Trace *trace, const Profile *profile);

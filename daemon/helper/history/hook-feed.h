/* Puts the records in the hooks' ring together into events with their stacks. */
#pragma once

#include "daemon/helper/history/process.h"

/* The stack and the object that have come for a CPU's next event. */
typedef struct Assembly {
    HookHead head;
    RawStack stack;
} Assembly;

typedef ARRAY(Assembly) Assemblies; /* By CPU. */

void assemblies_clear(Assemblies *assemblies);

/* `processes` is a hash table by session. `bytes` is one record, and one of any other session is
 * dropped. */
void hook_feed_take(Assemblies *assemblies, ProcessHistory *processes, Bytes bytes);

/* What the kernel's hook (daemon/bpf/hotspot.bpf.h) and the worker agree on. */
#pragma once

#include "proto/history-events.h"

enum { HOTSPOT_WALKER = 0x4a564d, HOTSPOT_MAX_THREADS = 8192 };

/* The RuntimeHook's `address` is that of the pointer to the list of Java threads. */
typedef enum HotspotOffset {
    HOOK_HEAP_LOW, /* The halves of the signed distance from there to the pointer to the heap. */
    HOOK_HEAP_HIGH,
    HOOK_HEAP_IS_COLLECTING,
    HOOK_LIST_LENGTH,
    HOOK_LIST_THREADS,
    HOOK_THREAD_OS_THREAD,
    HOOK_THREAD_MONITOR,
    HOOK_OS_THREAD_PTHREAD,
    HOOK_MONITOR_OWNER,
} HotspotOffset;

/* A RuntimeItem's `place`. One whose `address` is 0 says nothing. */
typedef enum HotspotItem {
    ITEM_COLLECTION, /* The world was stopped for garbage collection during this wait. */
    ITEM_MONITOR,    /* The ObjectMonitor that the thread waits to enter, */
    ITEM_OWNER,      /* and who has it: a JavaThread, or an address in that thread's stack. */

    /* Where a sleeper left Java's code. The hook has the registers, and does not need these. */
    ITEM_JAVA_SP,
    ITEM_JAVA_FP,
    ITEM_JAVA_PC,
    HOTSPOT_ITEMS,
} HotspotItem;

/*
 * Go. Its frames are native ones, which common/symbols/ names and unwinds. But a goroutine that
 * waits leaves its thread, and then only the runtime's own structures tell where it is.
 */
#pragma once

#include "common/runtimes/goroutines.h"

/* What RuntimeBinary's `layout` holds. All of it comes from the binary's DWARF. */
enum {
    /* The addresses of the runtime's variables, as linked. */
    GO_LIST,        /* It points to an array of pointers to all goroutines, */
    GO_LIST_LENGTH, /* which has this many. */
    GO_REASONS,     /* An array of strings, by a goroutine's GO_REASON. */

    /* Offsets in a goroutine's structure, `runtime.g`. */
    GO_STACK_LOW,
    GO_STACK_HIGH,
    GO_SAVED_SP,
    GO_SAVED_IP,
    GO_SAVED_BP,
    GO_ID,
    GO_STATUS,
    GO_REASON,
    GO_RUNS, /* It counts the times that the goroutine has stopped running, modulo 256. */

    GO_REASON_COUNT,
    GO_STATUS_WAITING,
    GO_LAYOUT_WORDS,
};

/* All those fields lie within so many bytes. */
enum { GO_MAX_GOROUTINE_BYTES = 512 };

/* The start of the section GO_SECTION, which is loaded with the program. */
#define GO_BUILD_MAGIC "\xff Go buildinf:"

extern const RuntimeType go_runtime;

/* versions.c */
bool go_recognise(Bytes file, RuntimeBinary *ret);

/* layout.c */
void go_read_layout(int fd, RuntimeBinary *binary);

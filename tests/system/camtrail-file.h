/* Writes files as camtrail would. */
#pragma once

#include "tests/support/support.h"

typedef struct CamtrailRecord {
    uint32_t atom;
    uint32_t sp;
    uint64_t time_ns;
} CamtrailRecord;

enum { FIRST_ATOM = 1024 };

/* The names, which end with NULL, get the atoms from FIRST_ATOM on. Returns the file's path. */
const char *camtrail_write(const CamtrailRecord *records, size_t count, const char *const *names);

#define BUSY_START_NS (5000 * NS_PER_S)
#define SLOW_CALL_NS (5 * NS_PER_MS)

/* `main` calls `quick` every 100 ns, and half way through calls `slow` once. */
const char *camtrail_write_busy(size_t quick_calls);

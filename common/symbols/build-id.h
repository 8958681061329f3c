/* Build-ids, and the directories that are indexed by them. */
#pragma once

#include <libelf.h>

#include "common/array.h"

enum { MAX_BUILD_ID_BYTES = 64 };

typedef struct BuildId {
    char text[2 * MAX_BUILD_ID_BYTES + 1]; /* In hex. Empty if there is none. */
} BuildId;

/* Empty if the file has none, or one that is over the limit. */
Bytes build_id_read(Elf *elf);

BuildId build_id_format(Bytes bytes);

/* "ROOTDIRECTORY/.build-id/ab/cdefSUFFIX", to be freed. NULL for an empty id, or without memory. */
char *build_id_path(const char *root, const char *directory, BuildId id, const char *suffix);

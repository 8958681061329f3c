/* Files of `key = value` lines, read as people really type and save them. */
#pragma once

#include "common/options.h"

/* Keys are described as options are, and their offsets count from `settings`. */
typedef struct SettingsKeys {
    const Option *table;
    void *settings;
} SettingsKeys;

OptionParser setting_timeout; /* uint64_t, a duration above 0 */

/*
 * `keys` ends with a NULL table. `section` is the only heading allowed, and may be left out. Errors
 * name the file and the line; -ENOENT is a missing file.
 */
int settings_read(const char *path, const char *section, const SettingsKeys *keys, Error *error);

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

/* Gives the keys of the section that begins here. `heading` is empty before the first. */
typedef int SettingsSection(void *context, const char *heading, SettingsKeys *ret, Error *error);

/* As settings_read(), for a file with several sections. One without keys is passed over. */
int settings_read_sections(const char *path, SettingsSection *enter, void *context, Error *error);

/*
 * `PROGRAM --complete WORD...` tells a shell what the last word could be, from the option tables.
 * The first line names what the shell itself must add: "files", "directories", "pids", "units",
 * "nothing", or "command N" if the last N words are another command's. Each further line is a
 * candidate, perhaps with a tab and a description after it. See etc/completions/.
 */
#pragma once

#include "common/options.h"

#define COMPLETE_OPTION "--complete"

/* Both lists end with NULL. There is at least one word. */
void completion_print(const Usage *usage, const Option *const *options, char **words);

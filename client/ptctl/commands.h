/* ptctl's commands. Each takes the words from its own name on, and returns an exit code. */
#pragma once

#include "common/options.h"

typedef int Command(int argc, char **argv);

Command command_decode;
Command command_report;

/* Prints the error, and returns EXIT_FAILURE. */
int fail(const Error *error);

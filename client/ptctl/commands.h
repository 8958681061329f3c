/* ptctl's commands. Each takes the words from its own name on, and returns an exit code. */
#pragma once

#include "common/options.h"

typedef int Command(int argc, char **argv);

Command command_attach, command_run;
Command command_snapshot, command_arm, command_stop;
Command command_list, command_recordings, command_rm, command_watch;
Command command_doctor;
Command command_decode, command_report, command_view, command_diff;

/* Prints the error, and returns EXIT_FAILURE. */
int fail(const Error *error);

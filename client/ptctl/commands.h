/*
 * main.c finds a command in its table and gives it the words from its own name on. The command
 * parses them by its Usage, calls the daemon (remote.h) or reads a source (reading.h), and returns
 * an exit code. Results go to stdout, and notes and errors to stderr.
 */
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

/* Lets `ptctl run` record a program through libpttrail from its very first call. */
#pragma once

#include "proto/control.h"

/* Whether the request names the trail engine, or says auto for a program with libpttrail. */
bool run_wants_trail(const AttachRequest *request, const char *program);

/* In the child: creates the shared memory that the daemon enables and the program inherits. */
void run_prepare_trail(void);

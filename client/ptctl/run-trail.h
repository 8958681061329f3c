/* Lets `ptctl run` record a program through libpttrail from its very first call. */
#pragma once

#include "proto/control.h"

/* Whether the request names the trail engine, or leaves the choice open for a program that has it.
 */
bool run_wants_trail(const AttachRequest *request, const char *program);

/* In the child: makes the area that the daemon switches on, and the program takes up at its start.
 */
void run_prepare_trail(void);

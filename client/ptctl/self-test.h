/* ptctl doctor --self-test: tries each engine on a known program, and prints a verdict. */
#pragma once

#include "client/ptctl/remote.h"

/* Returns the exit code, which is 0 if some check has passed and none has failed. */
int self_test(const Remote *remote);

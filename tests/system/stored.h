/* What the test's daemon holds on disk for this user. */
#pragma once

#include "tests/support/daemon.h"

char *stored_path(const char *below);

/* Of the names that match a shell pattern, such as "*" or ".draft-*". */
size_t stored_count(const char *pattern);

/* The disk space of all files, with each binary once. */
uint64_t stored_bytes(void);

bool exists(const char *path);

/* Asserts that each file is there, with the size and checksum in the manifest. */
void assert_whole(const char *recording);

/* Files of certificates and keys. */
#pragma once

#include "common/error.h"

/* The text of a file in PEM format, less any byte-order mark, to be freed. */
int pem_load(const char *path, char **ret, Error *error);

/* The names of systemd's units. */
#pragma once

#include "common/error.h"

/* As systemctl reads it: "nginx" is "nginx.service". Only services and scopes are accepted. */
int unit_name_complete(const char *given, char **ret, Error *error);

/* Whether `given` stands for `unit`, which is a complete name or NULL. */
bool unit_name_means(const char *given, const char *unit);

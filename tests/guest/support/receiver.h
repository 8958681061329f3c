/* pttrace-alerts as its unit runs it. */
#pragma once

#include "tests/guest/support/guest.h"

#define SERVICE "pttrace-alerts.service"
#define URL "http://127.0.0.1:9779"

/* It is stopped when the test ends. */
void start_receiver(const char *configuration);

/* Posts the alert "Stuck" with this label. */
void fire(const char *label, const char *value);

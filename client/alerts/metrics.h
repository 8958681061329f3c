/* The page that Prometheus scrapes, in its text format. */
#pragma once

#include "client/alerts/poller.h"

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Why a request for /alerts was turned down. */
typedef enum Refusal {
    REFUSAL_UNAUTHORIZED,
    REFUSAL_MALFORMED,
    REFUSAL_TOO_LARGE,
    REFUSAL_COUNT,
} Refusal;

typedef _Atomic uint64_t RefusalCounts[REFUSAL_COUNT];

/* Asks the daemon, for a few seconds at most. `polls` may be NULL. NULL without memory. */
char *metrics_render(const char *socket, const Dispatcher *dispatcher, const PollFigures *polls,
                     const RefusalCounts refusals);

/* Answers /alerts and /metrics, with a thread for each connection. */
#pragma once

#include "client/alerts/connections.h"
#include "client/alerts/metrics.h"
#include "client/alerts/token.h"
#include "common/listener.h"

typedef struct Http {
    const AlertsConfig *config;
    Dispatcher *dispatcher;
    const PollFigures *polls; /* NULL without polling. */
    Token token;
    Listener listener;
    Connections connections;
    char *certificate;
    char *key;
    RefusalCounts refusals;
    _Atomic uint64_t logged_ns;
    Error complaint; /* libmicrohttpd's first, while it starts. */
    _Atomic bool serving;
    struct MHD_Daemon *server;
} Http;

/* `http` is zeroed. Call http_stop() whether or not this fails. */
int http_start(Http *http, const AlertsConfig *config, Dispatcher *dispatcher,
               const PollFigures *polls, Error *error);
void http_stop(Http *http);

/*
 * Hands one timeline to one browser. Everyone on the host can reach loopback, and so can any web
 * page, so every path begins with a secret and the Host header must name loopback.
 */
#pragma once

#include <signal.h>

#include "common/listener.h"

typedef struct ViewSite {
    Listener listener;
    char secret[33];
    const char *title;
    const char *ui_url; /* As the page refers to it. */
    int ui_fd;          /* A directory that is served below "ui/", or -1. */
    int timeline_fd;
} ViewSite;

/* Loads the HTTP library. Only this command does: with TLS behind it, it would slow every start. */
int view_server_load(Error *error);

/* Serves until the timeline has been fetched, or with -EINTR until `*stop` is set. */
int view_server_run(ViewSite *site, const volatile sig_atomic_t *stop, Error *error);

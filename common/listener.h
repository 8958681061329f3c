/* A listening TCP socket. */
#pragma once

#include "common/error.h"

typedef struct Listener {
    int fd;
    bool loopback;
    char address[80]; /* As bound, so with the port that the kernel chose for 0. */
} Listener;

/* "127.0.0.1:9779", "[::1]:9779", "localhost:9779", or a port alone for loopback. */
int listener_open(const char *text, Listener *ret, Error *error);

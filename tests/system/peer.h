/* A client of the control socket that sends just the bytes that it is given. */
#pragma once

#include "proto/control.h"
#include "tests/support/daemon.h"

#define CALL(method, rest) "{\"method\":\"" CONTROL_INTERFACE "." method "\"" rest "}"
#define WITH(members) ",\"parameters\":{" members "}"
#define MORE ",\"more\":true"
#define ONEWAY ",\"oneway\":true"

typedef struct Peer {
    int fd;
    FILE *replies;
} Peer;

Peer *dial(void);
void hang_up(void *object);

/* Each message gets its NUL. */
void say(Peer *peer, const char *message);
json_object *hear(Peer *peer);
json_object *ask(Peer *peer, const char *message);

/* NULL if the daemon has hung up instead. */
json_object *try_to_hear(Peer *peer);

/* The control socket: inherited from systemd, or made here. */
#pragma once

#include "daemon/control/connection.h"
#include "daemon/session/session.h"

struct Server {
    Sessions *sessions;
    uid_t alerts_user;
    int fd;
    int spare_fd;
    char *own_path; /* Set if the socket is ours to remove. */
    sd_event_source *source;
    Pool *admissions; /* Its own, so that no client waits behind snapshots to be let in. */
    Connection *connections;
    Call *streams;
};

/* Clients can connect from here on, and wait until the daemon is ready for them. */
int server_init(Server *server, Sessions *sessions, Error *error);
void server_begin_accepting(Server *server);

/* -EACCES unless this user could connect now, and would be allowed to attach. */
int server_check_user(const Server *server, const Credentials *user, Error *error);

/* Takes no more clients. Calls in progress go on. */
void server_stop_listening(Server *server);

bool server_is_idle(const Server *server);

/* Only once it is idle. */
void server_clear(Server *server);

/*
 * The control socket, inherited from systemd or made here. A Connection reads one call at a time,
 * methods.c checks the caller's role and the parameters, and a handler answers now or from a job.
 */
#pragma once

#include "daemon/control/connection.h"
#include "daemon/group/groups.h"
#include "daemon/trigger/trigger.h"

struct Server {
    Sessions *sessions;
    Groups *groups;
    TriggerHub *triggers;
    SessionObserver observer;
    uid_t alerts_user;
    int fd;
    int spare_fd;
    char *own_path; /* Set if the socket is ours to remove. */
    sd_event_source *source;
    Connection *connections;
    Call *streams;
};

/* Clients can connect from here on, and wait until the daemon is ready for them. */
int server_init(Server *server, Groups *groups, TriggerHub *triggers, Error *error);
void server_begin_accepting(Server *server);

/* -EACCES unless this user could connect now, and would be allowed to attach. */
int server_check_user(const Server *server, const Credentials *user, Error *error);

/* Takes no more clients. Calls in progress go on. */
void server_stop_listening(Server *server);

/* Only once all jobs are done. */
void server_clear(Server *server);

/* One client of the control socket. Its calls are taken one at a time, so replies keep their order.
 */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/access/quota.h"
#include "daemon/access/role.h"

typedef struct Server Server;
typedef struct Connection Connection;

/* A call in progress. It lives until its last reply, even if the client has gone by then. */
typedef struct Call {
    Server *server;
    Connection *connection; /* NULL once the client has gone. */
    Charge charge;          /* From then on, the call counts as its connection did. */
    Credentials caller;
    Role role;
    bool more;
    bool oneway;
    bool streaming;
    struct Call *prev, *next; /* Among the server's streams. */
} Call;

/* Takes over `fd`. */
int connection_new(Server *server, int fd);

/* Answers a client that has just connected with LimitReached, and closes `fd`. */
void connection_turn_away(int fd, const char *message);

/* Sends what it can without waiting, and hangs up. */
void connection_free(Connection *connection);

/* Each of these three ends the call and frees it. */
void call_reply(Call *call, const Schema *schema, const void *reply);
void call_fail(Call *call, const char *error_name, const char *message);
void call_refuse(Call *call, const char *error_name, const char *key, const char *value,
                 const char *message);

/* Makes the call one of the server's streams, which end only when the client hangs up. */
void call_begin_stream(Call *call);
void call_stream(Call *call, const Schema *schema, const void *reply);

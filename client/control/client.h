/*
 * A blocking Varlink client for pttraced's control socket. A call is one JSON object ended by a
 * NUL, and so is each reply. The schemas in proto/control.h convert them from and to structs.
 */
#pragma once

#include "proto/control.h"
#include "proto/varlink.h"

typedef struct Client {
    int fd;
    char *path;
    VarlinkInbox inbox;
    uint64_t patience_ns; /* See client_connect(). 0 leaves it to the socket's timeout, if any. */
    char refusal[96];     /* The name of the daemon's latest error. */
} Client;

#define CLIENT_NONE ((Client){.fd = -1})

/*
 * With a NULL path: $PTTRACE_SOCKET, else the user's own daemon if it runs, else the system's.
 *
 * A call may take any time for as long as the daemon answers pings. It gives -ETIMEDOUT once the
 * daemon has been silent for $PTTRACE_TIMEOUT. Long waits of either kind are told on stderr.
 */
int client_connect(const char *path, Client *ret, Error *error);

/* The same, but no wait for the daemon is longer than this. One that would be gives -ETIMEDOUT. */
int client_connect_within(const char *path, uint64_t timeout_ns, Client *ret, Error *error);

void client_close(Client *client);

/* `method` needs no interface if it is ours. With `more`, the daemon may reply many times. */
int client_send(Client *client, const char *method, const Schema *schema, const void *request,
                bool more, Error *error);

/* Waits for a reply. An error from the daemon gives -EREMOTEIO, and its message. */
int client_receive(Client *client, const Schema *schema, void *ret, Error *error);

int client_call(Client *client, const char *method, const Schema *request_schema,
                const void *request, const Schema *reply_schema, void *ret, Error *error);

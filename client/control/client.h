/* A blocking Varlink client for pttraced's control socket. */
#pragma once

#include "proto/control.h"
#include "proto/varlink.h"

typedef struct Client {
    int fd;
    char *path;
    VarlinkInbox inbox;
} Client;

#define CLIENT_NONE ((Client){.fd = -1})

/* With a NULL path: $PTTRACE_SOCKET, else the user's own daemon if it runs, else the system's. */
int client_connect(const char *path, Client *ret, Error *error);
void client_close(Client *client);

/* `method` is without its interface. With `more`, the daemon may reply many times. */
int client_send(Client *client, const char *method, const Schema *schema, const void *request,
                bool more, Error *error);

/* Waits for a reply. An error from the daemon gives -EREMOTEIO, and its message. */
int client_receive(Client *client, const Schema *schema, void *ret, Error *error);

int client_call(Client *client, const char *method, const Schema *request_schema,
                const void *request, const Schema *reply_schema, void *ret, Error *error);

/*
 * The open HTTP connections. Each has a deadline, and when there are too many, the oldest that has
 * not shown the token is dropped. So clients without the token cannot shut a sender out.
 *
 * To drop one is to shut its socket down, on which its own thread ends. Any thread may call these.
 */
#pragma once

#include <pthread.h>

#include "common/macro.h"

enum { MAX_CONNECTIONS = 128 };

typedef struct Connection Connection;

typedef struct Connections {
    uint64_t timeout_ns;
    pthread_mutex_t lock;
    Connection *open; /* Oldest first, without those that have been dropped. */
    size_t count;
} Connections;

/* Starts its deadline. Returns false if it, or another for its sake, had to be dropped. */
bool connections_add(Connections *connections, int fd, Connection **ret);

/* Before its socket is closed. This and the next accept a NULL connection. */
void connections_remove(Connections *connections, Connection *connection);

/* Restarts its deadline. Once it has shown the token, it is never displaced. */
void connections_renew(Connections *connections, Connection *connection, bool showed_token);

/* Drops those that are past their deadline, and returns how soon to call this again. */
uint64_t connections_expire(Connections *connections);

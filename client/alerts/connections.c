#include "client/alerts/connections.h"

#include <sys/socket.h>
#include <utlist.h>

#include "common/clock.h"
#include "common/lock.h"

struct Connection {
    int fd; /* -1 once it has been dropped. */
    bool showed_token;
    uint64_t since_ns; /* The deadline counts from here. */
    Connection *prev, *next;
};

static void drop(Connections *connections, Connection *connection) {
    shutdown(TAKE_FD(connection->fd), SHUT_RDWR);
    DL_DELETE(connections->open, connection);
    connections->count--;
}

bool connections_add(Connections *connections, int fd, Connection **ret) {
    Connection *connection = *ret = malloc(sizeof(*connection)), *oldest;
    if (!connection) {
        shutdown(fd, SHUT_RDWR);
        return false;
    }

    LOCK_SCOPE(&connections->lock);
    *connection = (Connection){fd, .since_ns = clock_ns(CLOCK_MONOTONIC)};
    DL_APPEND(connections->open, connection);
    if (++connections->count <= MAX_CONNECTIONS)
        return true;

    /* If all the others have shown the token, this finds the new one. */
    DL_SEARCH_SCALAR(connections->open, oldest, showed_token, false);
    drop(connections, oldest);
    return false;
}

void connections_remove(Connections *connections, Connection *connection) {
    LOCK_SCOPE(&connections->lock);

    if (connection && connection->fd >= 0)
        drop(connections, connection);
    free(connection);
}

void connections_renew(Connections *connections, Connection *connection, bool showed_token) {
    LOCK_SCOPE(&connections->lock);

    if (!connection)
        return;
    connection->since_ns = clock_ns(CLOCK_MONOTONIC);
    connection->showed_token |= showed_token;
}

uint64_t connections_expire(Connections *connections) {
    LOCK_SCOPE(&connections->lock);
    uint64_t now = clock_ns(CLOCK_MONOTONIC), wait_ns = connections->timeout_ns;
    Connection *connection, *next;

    DL_FOREACH_SAFE(connections->open, connection, next) {
        uint64_t age_ns = now - connection->since_ns;

        if (age_ns >= connections->timeout_ns)
            drop(connections, connection);
        else
            wait_ns = MIN(wait_ns, connections->timeout_ns - age_ns);
    }
    return wait_ns;
}

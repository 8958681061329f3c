/* Varlink's framing: one JSON object and one NUL for each message, over a Unix stream socket. */
#pragma once

#include <sys/un.h>

#include "common/schema.h"

#define SERVICE_INTERFACE "org.varlink.service"

extern const char service_description[];

/* Bytes that have arrived and are not yet messages. Release it with array_clear(&inbox.bytes). */
typedef struct VarlinkInbox {
    Buffer bytes;
    size_t searched;    /* This many hold no NUL. */
    unsigned max_depth; /* 0 for JSON_MAX_DEPTH. */
} VarlinkInbox;

/* Reads once. Returns the number of bytes, 0 at the end of the stream, or a negative errno. */
ssize_t varlink_inbox_fill(VarlinkInbox *inbox, int fd);

/* Returns 1 with a message, 0 if none is complete, -EMSGSIZE past `limit`, -ELOOP if it is nested
 * too deeply, or -EBADMSG. */
int varlink_inbox_take(VarlinkInbox *inbox, size_t limit, json_object **ret, Error *error);

/* What a call holds besides its parameters. */
typedef struct Envelope {
    char *method;
    bool more;
    bool oneway;
    bool upgrade;
} Envelope;

DECLARE_SCHEMA(Envelope, envelope)

int varlink_append(Buffer *out, json_object *message);

int unix_address(const char *path, struct sockaddr_un *ret, Error *error);

#define SYSTEM_SOCKET "/run/pttrace/control.sock"

/* Where a daemon without root listens. NULL if $XDG_RUNTIME_DIR is not set. */
char *user_socket_path(void);

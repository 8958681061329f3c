/* Who a caller is, as the kernel says and never as the caller does. */
#pragma once

#include <sys/types.h>

#include "common/schema.h"

typedef struct Credentials {
    uid_t uid;
    gid_t gid;
    ARRAY(gid_t) groups;
} Credentials;

DECLARE_SCHEMA(Credentials, credentials)

/* The process that has connected. */
typedef struct Peer {
    pid_t pid;
    int pidfd; /* Or a negative errno. */
} Peer;

/* Of the other end of a Unix socket. -EACCES, with the reason, if we do not serve that caller. */
int credentials_of_peer(int socket_fd, Credentials *ret, Peer *ret_peer, Error *error);

/* Of a user's name or number, as a login would get them. It can block. */
int credentials_of_user(const char *user, Credentials *ret, Error *error);

/*
 * A caller in other namespaces means other processes by its pids, and other users by its uids.
 * Blocks for as long as that process is inside an exec.
 */
int credentials_check_namespaces(const Peer *peer, Error *error);

bool credentials_equal(const Credentials *a, const Credentials *b);
bool credentials_have_group(const Credentials *credentials, gid_t group);

/* Whether `caller` may see and control what `owner` has. */
static inline bool credentials_cover(const Credentials *caller, uid_t owner) {
    return caller->uid == 0 || caller->uid == owner;
}

/* Who parses files on behalf of `owner`: the owner, but nobody in place of root. */
const Credentials *credentials_for_parsing(const Credentials *owner);

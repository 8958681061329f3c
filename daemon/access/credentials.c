#include "daemon/access/credentials.h"

#include <grp.h>
#include <pwd.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum { NOBODY = 65534, SOCKET_PEER_PIDFD = 77 }; /* Debian 12's headers lack SO_PEERPIDFD. */

// clang-format off
const Schema credentials_schema = SCHEMA(Credentials,
    FIELD(Credentials, uid, "uid"),
    FIELD(Credentials, gid, "gid"),
    FIELD_AS(Credentials, groups, "groups", FIELD_UINT32, .array = true));
// clang-format on

static int read_groups(int socket_fd, Credentials *credentials) {
    socklen_t size = 0;

    /* The first call fails with ERANGE and tells the size, unless there are no groups. */
    while (getsockopt(socket_fd, SOL_SOCKET, SO_PEERGROUPS, credentials->groups.items, &size) < 0) {
        if (errno != ERANGE)
            return negative_errno();
        if (ARRAY_RESERVE(&credentials->groups, size / sizeof(gid_t)) < 0)
            return -ENOMEM;
    }
    credentials->groups.count = size / sizeof(gid_t);
    return 0;
}

static bool shares_namespace(pid_t pid, const char *kind) {
    struct stat ours, theirs;
    char path[48];

    snprintf(path, sizeof(path), "/proc/self/ns/%s", kind);
    if (stat(path, &ours) < 0)
        return errno == ENOENT; /* This kernel has no namespaces of the kind. */

    snprintf(path, sizeof(path), "/proc/%d/ns/%s", pid, kind);
    return stat(path, &theirs) == 0 && theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

/* Before Linux 6.5 the pid must do, which has had only since the connect to be reused. */
static int open_peer(int socket_fd, pid_t pid) {
    socklen_t size = sizeof(int);
    int pidfd = -1;

    if (getsockopt(socket_fd, SOL_SOCKET, SOCKET_PEER_PIDFD, &pidfd, &size) < 0 &&
        errno == ENOPROTOOPT)
        pidfd = pidfd_open(pid, 0);
    return pidfd < 0 ? negative_errno() : pidfd;
}

int credentials_of_peer(int socket_fd, Credentials *ret, Peer *ret_peer, Error *error) {
    struct ucred peer;
    socklen_t size = sizeof(peer);

    if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return error_set_errno(error, negative_errno(), "cannot tell who is calling");

    _cleanup_(credentials_clear) Credentials credentials = {.uid = peer.uid, .gid = peer.gid};
    int r = read_groups(socket_fd, &credentials);
    if (r < 0)
        return error_set_errno(error, r, "cannot tell the caller's groups");

    if (geteuid() != 0 && peer.uid != geteuid())
        return error_set(error, -EACCES, "this daemon runs without root and serves only uid %u",
                         geteuid());

    *ret = TAKE_STRUCT(credentials);
    *ret_peer = (Peer){peer.pid, open_peer(socket_fd, peer.pid)};
    return 0;
}

int credentials_of_user(const char *user, Credentials *ret, Error *error) {
    struct passwd entry, *found = NULL;
    char buffer[4 * KIB], *end;
    unsigned long uid = strtoul(user, &end, 10);

    if (*user && !*end && uid < UINT32_MAX)
        getpwuid_r((uid_t)uid, &entry, buffer, sizeof(buffer), &found);
    else
        getpwnam_r(user, &entry, buffer, sizeof(buffer), &found);
    if (!found)
        return error_set(error, -EINVAL, "there is no user '%s'", user);

    _cleanup_(credentials_clear) Credentials credentials = {entry.pw_uid, entry.pw_gid};
    int count = 1;
    do {
        if (ARRAY_RESERVE(&credentials.groups, (size_t)count) < 0)
            return error_oom(error);
    } while (getgrouplist(entry.pw_name, entry.pw_gid, credentials.groups.items, &count) < 0);

    credentials.groups.count = (size_t)count;
    *ret = TAKE_STRUCT(credentials);
    return 0;
}

int credentials_check_namespaces(const Peer *peer, Error *error) {
    bool shares = shares_namespace(peer->pid, "user") && shares_namespace(peer->pid, "pid");

    if (peer->pidfd == -EMFILE || peer->pidfd == -ENFILE)
        return error_set(error, -EDQUOT,
                         "the daemon has run out of descriptors; raise its LimitNOFILE=");

    /* If the caller is still there now, the pid was its own just before. */
    if (!shares || (pidfd_send_signal(peer->pidfd, 0, NULL, 0) < 0 && errno != EPERM))
        return error_set(error, -EACCES,
                         "calls from another user or PID namespace are refused; run ptctl outside "
                         "the container, with the process's pid as seen there");
    return 0;
}

bool credentials_equal(const Credentials *a, const Credentials *b) {
    size_t size = a->groups.count * sizeof(gid_t);

    return a->uid == b->uid && a->gid == b->gid && a->groups.count == b->groups.count &&
           (size == 0 || memcmp(a->groups.items, b->groups.items, size) == 0);
}

bool credentials_have_group(const Credentials *credentials, gid_t group) {
    ARRAY_FOREACH(own, &credentials->groups)
        if (*own == group)
            return true;
    return credentials->gid == group;
}

const Credentials *credentials_for_parsing(const Credentials *owner) {
    static const Credentials nobody = {.uid = NOBODY, .gid = NOBODY};

    return owner->uid == 0 ? &nobody : owner;
}

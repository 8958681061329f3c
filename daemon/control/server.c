#include "daemon/control/server.h"

#include <grp.h>
#include <libgen.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "common/io.h"
#include "common/text.h"
#include "daemon/control/methods.h"
#include "proto/varlink.h"

#define DEFAULT_GROUP "pttrace"

/* Only so that a failing accept() cannot spin. */
enum { ACCEPT_INTERVAL_US = 100000, ACCEPT_BURST = 5000 };

/* Without a descriptor to accept it with, a client would wait and never hear why. */
static void turn_away_with_spare(Server *server) {
    closep(&server->spare_fd);

    int client_fd = accept4(server->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (client_fd >= 0)
        connection_turn_away(client_fd,
                             "the daemon has run out of descriptors; raise its LimitNOFILE=");
}

static int on_connect(_unused_ sd_event_source *source, int fd, _unused_ uint32_t events,
                      void *context) {
    Server *server = context;
    int client_fd = accept4(fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (client_fd < 0 && (errno == EMFILE || errno == ENFILE))
        turn_away_with_spare(server);
    if (client_fd >= 0 && connection_new(server, client_fd) < 0)
        log_about(NULL, LOG_WARNING, "turned a client away: out of memory");
    if (server->spare_fd < 0)
        server->spare_fd = open("/", O_PATH | O_CLOEXEC);
    return 0;
}

/* A socket that nobody listens on is what a killed daemon leaves behind. */
static int remove_stale_socket(const struct sockaddr_un *address, Error *error) {
    const char *path = address->sun_path;
    struct stat status;

    if (lstat(path, &status) < 0)
        return 0;
    if (!S_ISSOCK(status.st_mode))
        return error_set(error, -EEXIST, "%s exists and is not a socket", path);

    _cleanup_close_ int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connect(fd, (const struct sockaddr *)address, sizeof(*address)) == 0 ||
        errno != ECONNREFUSED)
        return error_set(error, -EADDRINUSE, "a daemon already listens on %s; give --socket PATH",
                         path);
    unlink(path);
    return 0;
}

static int find_group(const Config *config, gid_t *ret, Error *error) {
    bool wanted = config->socket_group || geteuid() == 0;
    const struct group *group = wanted ? getgrnam(config->socket_group ?: DEFAULT_GROUP) : NULL;

    if (!group && config->socket_group)
        return error_set(error, -ENOENT, "socket-group: there is no group '%s'",
                         config->socket_group);
    *ret = group ? group->gr_gid : getegid();
    return 0;
}

static int listen_on_path(Server *server, const Config *config, Error *error) {
    _cleanup_free_ char *path = strdup(config->socket), *parent = strdup(config->socket);
    struct sockaddr_un address;
    gid_t group;

    int r = path && parent ? unix_address(path, &address, error) : error_oom(error);
    if (r >= 0)
        r = find_group(config, &group, error);
    if (r >= 0)
        r = remove_stale_socket(&address, error);
    if (r < 0)
        return r;

    make_directories(dirname(parent), 0755);
    server->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    /* By the umask, since chmod() would follow a link that was swapped in. */
    mode_t umask_before = umask(~config->socket_mode & 0777);
    r = bind(server->fd, (struct sockaddr *)&address, sizeof(address)) < 0 ? negative_errno() : 0;
    umask(umask_before);
    if (r < 0)
        return error_set_errno(error, r, "cannot listen on %s", path);

    server->own_path = TAKE_PTR(path);
    if (lchown(server->own_path, (uid_t)-1, group) < 0 || listen(server->fd, SOMAXCONN) < 0)
        return error_set_errno(error, negative_errno(), "cannot listen on %s", server->own_path);
    log_about(NULL, LOG_INFO, "listening on %s", server->own_path);
    return 0;
}

static int take_inherited(Server *server, int count, Error *error) {
    if (count != 1 || sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, 1, NULL, 0) <= 0)
        return error_set(error, -EINVAL, "socket activation must pass one listening Unix socket");

    server->fd = SD_LISTEN_FDS_START;
    fcntl(server->fd, F_SETFL, O_NONBLOCK);
    return 0;
}

int server_init(Server *server, Groups *groups, TriggerHub *triggers, Error *error) {
    Sessions *sessions = groups->sessions;

    *server = (Server){sessions, groups,
                       triggers, {.announce = methods_tell_watchers},
                       .fd = -1, .spare_fd = open("/", O_PATH | O_CLOEXEC)};

    int r = role_find_alerts_user(sessions->config->alerts_user, &server->alerts_user, error);
    if (r < 0)
        return r;

    int inherited = sd_listen_fds(true);
    r = inherited != 0 ? take_inherited(server, inherited, error)
                       : listen_on_path(server, sessions->config, error);
    if (r < 0)
        return r;

    r = sd_event_add_io(sessions->event, &server->source, server->fd, EPOLLIN, on_connect, server);
    if (r >= 0)
        r = sd_event_source_set_ratelimit(server->source, ACCEPT_INTERVAL_US, ACCEPT_BURST);
    if (r >= 0)
        r = sd_event_source_set_enabled(server->source, SD_EVENT_OFF);
    if (r < 0)
        return error_set_errno(error, r, "cannot watch the socket");

    sessions_add_observer(sessions, &server->observer);
    return 0;
}

void server_begin_accepting(Server *server) {
    sd_event_source_set_enabled(server->source, SD_EVENT_ON);
}

int server_check_user(const Server *server, const Credentials *user, Error *error) {
    struct sockaddr_un address = {0};
    socklen_t size = sizeof(address);
    struct stat status;

    if (!role_has(role_of_caller(user, server->alerts_user), RIGHT_RECORD))
        return error_set(error, -EACCES, "its owner is now the alert receiver's account");
    if (getsockname(server->fd, (struct sockaddr *)&address, &size) < 0 ||
        stat(address.sun_path, &status) < 0)
        return error_set_errno(error, negative_errno(), "cannot tell who may open the socket");

    mode_t needed = user->uid == status.st_uid                    ? S_IWUSR
                    : credentials_have_group(user, status.st_gid) ? S_IWGRP
                                                                  : S_IWOTH;
    if (!(status.st_mode & needed))
        return error_set(error, -EACCES, "its owner may no longer open the socket");
    return 0;
}

void server_stop_listening(Server *server) {
    server->source = sd_event_source_disable_unref(server->source);
    if (server->own_path)
        unlink(server->own_path);
    free(TAKE_PTR(server->own_path));
    closep(&server->fd);
}

void server_clear(Server *server) {
    if (!server->sessions)
        return;
    server_stop_listening(server);
    while (server->connections)
        connection_free(server->connections);
    closep(&server->spare_fd);
}

#include "client/control/client.h"

#include <poll.h>
#include <sys/socket.h>

#include "common/clock.h"
#include "common/quantity.h"
#include "common/text.h"

#define REPLY_MAX_BYTES (256 * MIB)
#define DEFAULT_PATIENCE_NS (30 * NS_PER_S)

enum { PINGS_PER_PATIENCE = 10 };

static int explain_silence(const char *path, Error *error) {
    return error_set(error, -ETIMEDOUT, "the daemon on %s does not answer", path);
}

/* 0 is for ever. The one for sending also bounds connect(). */
static int set_timeouts(int fd, uint64_t ns) {
    struct timeval time = {(time_t)(ns / NS_PER_S), (suseconds_t)(ns % NS_PER_S / NS_PER_US)};

    return setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &time, sizeof(time))
               ?: setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof(time));
}

static int connect_to(const char *path, uint64_t timeout_ns, Client *ret, Error *error) {
    _cleanup_(client_close) Client client = CLIENT_NONE;
    struct sockaddr_un address;

    int r = unix_address(path, &address, error);
    if (r < 0)
        return r;

    client.fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (client.fd < 0 || set_timeouts(client.fd, timeout_ns) < 0 ||
        connect(client.fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        r = negative_errno();
    if (r == -EAGAIN)
        return explain_silence(path, error);
    if (r == -ENOENT || r == -ECONNREFUSED)
        return error_set(error, -ENOENT,
                         "no daemon listens on %s; start one with 'sudo systemctl enable --now "
                         "pttraced.socket' or 'pttraced', or give --socket",
                         path);
    if (r == -EACCES)
        return error_set(error, r,
                         "permission denied on %s; join its group ('sudo usermod -aG pttrace "
                         "$USER') and log in again",
                         path);
    if (r < 0)
        return error_set_errno(error, r, "cannot connect to %s", path);
    if (text_assign(&client.path, path) < 0)
        return error_oom(error);

    *ret = TAKE(client, CLIENT_NONE);
    return 0;
}

int client_connect_within(const char *path, uint64_t timeout_ns, Client *ret, Error *error) {
    const char *chosen = path ?: getenv("PTTRACE_SOCKET");
    if (chosen && *chosen)
        return connect_to(chosen, timeout_ns, ret, error);

    _cleanup_free_ char *own = user_socket_path();
    if (own && connect_to(own, timeout_ns, ret, error) >= 0)
        return 0;
    return connect_to(SYSTEM_SOCKET, timeout_ns, ret, error);
}

int client_connect(const char *path, Client *ret, Error *error) {
    const char *setting = getenv("PTTRACE_TIMEOUT");
    uint64_t patience_ns = DEFAULT_PATIENCE_NS;

    if (setting && *setting && parse_duration(setting, &patience_ns, error) < 0)
        return error_set(error, -EINVAL, "PTTRACE_TIMEOUT: %s", error->text);

    int r = client_connect_within(path, patience_ns, ret, error);
    if (r >= 0)
        ret->patience_ns = patience_ns;
    return r;
}

void client_close(Client *client) {
    closep(&client->fd);
    free(client->path);
    array_clear(&client->inbox.bytes);
    *client = CLIENT_NONE;
}

static int explain_hang_up(const Client *client, Error *error) {
    return error_set(error, -ECONNRESET, "the daemon on %s has stopped or hung up; see its log",
                     client->path);
}

int client_send(Client *client, const char *method, const Schema *schema, const void *request,
                bool more, Error *error) {
    _cleanup_free_ char *name =
        text_format("%s%s", strchr(method, '.') ? "" : CONTROL_INTERFACE ".", method);
    _cleanup_json_ json_object *call = json_object_new_object();
    _cleanup_(array_clear) Buffer bytes = {0};

    if (!name || json_set(call, "method", json_object_new_string(name)) < 0 ||
        json_set(call, "parameters", schema_write(schema, request)) < 0 ||
        (more && json_set(call, "more", json_object_new_boolean(true)) < 0) ||
        varlink_append(&bytes, call) < 0)
        return error_oom(error);

    for (size_t sent = 0; sent < bytes.count;) {
        ssize_t n = TEMP_FAILURE_RETRY(
            send(client->fd, bytes.items + sent, bytes.count - sent, MSG_NOSIGNAL));

        if (n < 0 && errno == EAGAIN)
            return explain_silence(client->path, error);

        /* A daemon that hangs up on a call says why first, and client_receive() will tell. */
        if (n < 0)
            return errno == EPIPE || errno == ECONNRESET
                       ? 0
                       : error_set_errno(error, negative_errno(), "cannot send to %s",
                                         client->path);
        sent += (size_t)n;
    }
    return 0;
}

/* On a connection of its own, as the daemon takes one call at a time from each. */
static int send_ping(const Client *client, uint64_t timeout_ns, Client *ping) {
    Error ignored;

    int r = connect_to(client->path, timeout_ns, ping, &ignored);
    return r < 0 ? r
                 : client_send(ping, SERVICE_INTERFACE ".GetInfo", &empty_schema, "", false,
                               &ignored);
}

/* Counts intervals and reads no clock, so that a stop of this process is not held against it. */
static int await_input(const Client *client, Error *error) {
    _cleanup_(client_close) Client ping = CLIENT_NONE;
    uint64_t interval_ns = MAX(client->patience_ns / PINGS_PER_PATIENCE, NS_PER_MS);
    struct timespec interval = timespec_of(interval_ns);
    unsigned silent = 0;

    for (unsigned waited = 1;; waited++) {
        if (TEMP_FAILURE_RETRY(ppoll(&(struct pollfd){client->fd, POLLIN}, 1, &interval, NULL)))
            return 0;

        if (poll(&(struct pollfd){ping.fd, POLLIN}, 1, 0) > 0) {
            client_close(&ping);
            silent = 0;
        }
        /* A daemon that is stopping takes no connections, but still finishes its snapshots. */
        if (ping.fd < 0 && send_ping(client, NS_PER_MS, &ping) == -ENOENT)
            silent = 0;

        if (++silent == PINGS_PER_PATIENCE)
            return error_set(error, -ETIMEDOUT,
                             "the daemon on %s has been silent for %s, and may yet carry out the "
                             "request; see its log, or raise PTTRACE_TIMEOUT",
                             client->path, format_duration(client->patience_ns).text);
        if (silent == PINGS_PER_PATIENCE / 3)
            print_note("the daemon on %s does not answer; still waiting", client->path);
        if (silent == 1 && waited % PINGS_PER_PATIENCE == 0)
            print_note("the daemon is still at work after %s",
                       format_duration(waited * interval_ns).text);
    }
}

static const char *member_text(json_object *object, const char *key) {
    return json_object_get_string(json_object_object_get(object, key));
}

int client_receive(Client *client, const Schema *schema, void *ret, Error *error) {
    _cleanup_json_ json_object *reply = NULL;
    int r;

    while ((r = varlink_inbox_take(&client->inbox, REPLY_MAX_BYTES, &reply, error)) == 0) {
        if (client->patience_ns > 0 && (r = await_input(client, error)) < 0)
            return r;

        ssize_t n = varlink_inbox_fill(&client->inbox, client->fd);
        if (n <= 0)
            return n == -EAGAIN ? explain_silence(client->path, error)
                                : explain_hang_up(client, error);
    }
    if (r < 0)
        return error_set(error, r, "%s is not pttraced: %s", client->path, error->text);

    /* A stream's later replies come whenever something happens. */
    if (json_object_object_get(reply, "continues") && TAKE(client->patience_ns, 0))
        set_timeouts(client->fd, 0);

    json_object *parameters = json_object_object_get(reply, "parameters");
    const char *error_name = member_text(reply, "error");
    snprintf(client->refusal, sizeof(client->refusal), "%s", error_name ?: "");
    if (error_name && member_text(parameters, "message"))
        return error_set(error, -EREMOTEIO, "%s", member_text(parameters, "message"));
    if (error_name)
        return error_set(error, -EREMOTEIO, "the daemon answers %s; is it older than this client?",
                         error_name);

    r = schema_read(schema, parameters, UNKNOWN_KEYS_IGNORED, ret, error);
    return r < 0 ? error_set(error, r, "cannot understand the daemon's reply: %s", error->text) : 0;
}

int client_call(Client *client, const char *method, const Schema *request_schema,
                const void *request, const Schema *reply_schema, void *ret, Error *error) {
    int r = client_send(client, method, request_schema, request, false, error);

    return r < 0 ? r : client_receive(client, reply_schema, ret, error);
}

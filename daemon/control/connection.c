#include "daemon/control/connection.h"

#include <sys/socket.h>
#include <utlist.h>

#include "common/quantity.h"
#include "common/text.h"
#include "daemon/control/methods.h"
#include "daemon/control/server.h"
#include "proto/varlink.h"

/* All whom the daemon does not serve share one account. */
#define STRANGER ((uid_t)-1)

struct Connection {
    Server *server;
    Connection *prev, *next;
    int fd;
    sd_event_source *source;
    Peer peer; /* Until it is admitted. */
    Credentials caller;
    bool refused;
    Error refusal; /* If so, the answer to every call. */
    VarlinkInbox inbox;
    sd_event_source *deadline; /* For the rest of a call that has begun to arrive. */
    Buffer outbox;
    Charge charge;
    Charge queued;
    Call *call;
    bool closing; /* Read no more, and hang up once the outbox is empty. */
    bool broken;  /* Hang up now. */
    bool overflowed;
};

static void call_free(Call *call) {
    if (call->connection)
        call->connection->call = NULL;
    if (call->streaming)
        DL_DELETE(call->server->streams, call);
    charge_release(&call->charge);
    credentials_clear(&call->caller);
    free(call);
}

static void flush(Connection *connection) {
    Buffer *outbox = &connection->outbox;

    while (outbox->count > 0) {
        ssize_t n = send(connection->fd, outbox->items, outbox->count, MSG_NOSIGNAL);
        if (n < 0) {
            connection->broken |= errno != EAGAIN;
            charge_set(&connection->queued, outbox->count);
            return;
        }
        ARRAY_REMOVE(outbox, 0, (size_t)n);
    }
    array_clear(outbox);
    charge_release(&connection->queued);
}

void connection_free(Connection *connection) {
    flush(connection);
    if (connection->call && connection->call->streaming)
        call_free(connection->call);
    if (connection->call) {
        connection->call->connection = NULL;
        connection->call->charge = TAKE_STRUCT(connection->charge);
    }

    DL_DELETE(connection->server->connections, connection);
    sd_event_source_disable_unref(connection->source);
    sd_event_source_disable_unref(connection->deadline);
    closep(&connection->fd);
    closep(&connection->peer.pidfd);
    charge_release(&connection->charge);
    charge_release(&connection->queued);
    credentials_clear(&connection->caller);

    array_clear(&connection->inbox.bytes);
    array_clear(&connection->outbox);
    free(connection);
}

/* Everything else happens in on_ready(), so that nothing is freed under whoever replies. */
static void wake(Connection *connection) {
    sd_event_source_set_io_events(connection->source, EPOLLOUT);
    sd_event_source_set_enabled(connection->source, SD_EVENT_ON);
}

/* Takes over `parameters`. */
static int append_reply(Buffer *out, const char *error_name, json_object *parameters,
                        bool continues) {
    _cleanup_json_ json_object *reply = json_object_new_object();

    int r = json_set(reply, "parameters", parameters);
    if (r >= 0 && error_name)
        r = json_set(reply, "error", json_object_new_string(error_name));
    if (r >= 0 && continues)
        r = json_set(reply, "continues", json_object_new_boolean(true));
    return r < 0 ? r : varlink_append(out, reply);
}

static int append_limit_error(Buffer *out, const char *message) {
    json_object *parameters = json_object_new_object();

    json_set(parameters, "message", json_new_text(message));
    return append_reply(out, CONTROL_INTERFACE ".LimitReached", parameters, false);
}

/* A client that has too much waiting gets an error in this reply's place, and no more after it. */
static void send_reply(Call *call, const char *error_name, json_object *parameters,
                       bool continues) {
    Connection *connection = call->connection;
    Error error;

    if (!connection || call->oneway || connection->overflowed) {
        json_object_put(parameters);
    } else {
        Buffer *outbox = &connection->outbox;
        size_t before = outbox->count;

        int r = append_reply(outbox, error_name, parameters, continues);
        if (r >= 0 && charge_add(&connection->queued, outbox->count - before, &error) < 0) {
            outbox->count = before;
            connection->overflowed = connection->closing = true;
            r = append_limit_error(outbox, error.text);
        }
        connection->broken |= r < 0;
    }
    if (connection)
        wake(connection);
}

void call_reply(Call *call, const Schema *schema, const void *reply) {
    send_reply(call, NULL, schema_write(schema, reply), false);
    call_free(call);
}

void call_refuse(Call *call, const char *error_name, const char *key, const char *value,
                 const char *message) {
    json_object *parameters = json_object_new_object();

    if (key)
        json_set(parameters, key, json_new_text(value));
    if (message)
        json_set(parameters, "message", json_new_text(message));
    send_reply(call, error_name, parameters, false);
    call_free(call);
}

void call_fail(Call *call, const char *error_name, const char *message) {
    call_refuse(call, error_name, NULL, NULL, message);
}

void call_begin_stream(Call *call) {
    call->streaming = true;
    DL_APPEND(call->server->streams, call);
}

void call_stream(Call *call, const Schema *schema, const void *reply) {
    Connection *connection = call->connection;

    send_reply(call, NULL, schema_write(schema, reply), true);

    /* A watcher that does not read must not keep its user's other calls from their replies. This
     * makes its socket report a hang-up. */
    if (connection->overflowed ||
        connection->queued.amount >
            account_allowance(connection->queued.account, RESOURCE_QUEUED_REPLIES) / 2)
        shutdown(connection->fd, SHUT_RDWR);
}

/* With a NULL message, `error` tells why there is none. */
static void begin_call(Connection *connection, json_object *message, Error *error) {
    Envelope envelope = {0};
    Call *call = calloc(1, sizeof(*call));

    if (!call || schema_copy(&credentials_schema, &connection->caller, &call->caller) < 0) {
        free(call);
        connection->broken = true;
        return;
    }
    call->server = connection->server;
    call->connection = connection;
    connection->call = call;

    if (!message ||
        schema_read(&envelope_schema, message, UNKNOWN_KEYS_IGNORED, &envelope, error) < 0) {
        connection->closing = true;
        call_refuse(call, SERVICE_INTERFACE ".InvalidParameter", "parameter", "method",
                    error->text);
        return;
    }

    call->more = envelope.more;
    call->oneway = envelope.oneway;
    if (envelope.upgrade)
        call_refuse(call, SERVICE_INTERFACE ".InvalidParameter", "parameter", "upgrade",
                    "this service offers no upgrade");
    else if (connection->refused)
        call_fail(call, CONTROL_INTERFACE ".AccessDenied", connection->refusal.text);
    else
        methods_dispatch(call, envelope.method, json_object_object_get(message, "parameters"));
    schema_clear(&envelope_schema, &envelope);
}

static int take_message(Connection *connection, json_object **ret, Error *error) {
    int r = varlink_inbox_take(
        &connection->inbox, connection->server->sessions->config->limits.message_bytes, ret, error);

    if (r == -EMSGSIZE || r == -ELOOP)
        error_format(error, 0, "%s (max-message-%s)", error->text, r == -ELOOP ? "depth" : "size");
    return r;
}

static int on_deadline(_unused_ sd_event_source *source, _unused_ uint64_t now, void *context) {
    Connection *connection = context;
    Error error;

    error_format(&error, 0, "the message is still incomplete after %s (request-timeout)",
                 format_duration(connection->server->sessions->config->limits.request_ns).text);
    begin_call(connection, NULL, &error);
    return 0;
}

static void watch_for_stall(Connection *connection, bool is_waiting) {
    const Sessions *sessions = connection->server->sessions;

    if (!is_waiting)
        connection->deadline = sd_event_source_disable_unref(connection->deadline);
    else if (!connection->deadline)
        sd_event_add_time_relative(sessions->event, &connection->deadline, CLOCK_MONOTONIC,
                                   sessions->config->limits.request_ns / NS_PER_US, 0, on_deadline,
                                   connection);
}

/* Takes one call, reading once if none is waiting. */
static void take_call(Connection *connection) {
    _cleanup_json_ json_object *message = NULL;
    Error error;

    int r = take_message(connection, &message, &error);
    if (r == 0) {
        ssize_t n = varlink_inbox_fill(&connection->inbox, connection->fd);

        connection->closing = n <= 0 && n != -EAGAIN;
        if (n == 0 && connection->inbox.bytes.count > 0)
            r = error_set(&error, -EBADMSG, "malformed message: it does not end with a NUL");
        else
            r = take_message(connection, &message, &error);
    }
    watch_for_stall(connection, r == 0 && connection->inbox.bytes.count > 0);
    if (r != 0)
        begin_call(connection, message, &error);
}

static bool is_ready_for_call(const Connection *connection) {
    return !connection->call && connection->outbox.count == 0 && !connection->closing &&
           !connection->broken;
}

static int on_ready(sd_event_source *source, _unused_ int fd, uint32_t events, void *context) {
    Connection *connection = context;

    flush(connection);
    if (is_ready_for_call(connection))
        take_call(connection);
    flush(connection);

    /* A call goes on without its client, unless it is a stream. */
    bool hung_up = events & (EPOLLHUP | EPOLLERR), sending = connection->outbox.count > 0;
    if (connection->broken || (hung_up && connection->call && !connection->call->oneway) ||
        (connection->closing && !connection->call && !sending)) {
        connection_free(connection);
        return 0;
    }

    /* Whoever sends oneway calls need not stay, and more of them may wait behind this one. */
    if (hung_up && connection->call)
        return sd_event_source_set_enabled(source, SD_EVENT_OFF);

    const VarlinkInbox *inbox = &connection->inbox;
    bool more_waiting = !connection->call && inbox->searched < inbox->bytes.count;
    return sd_event_source_set_io_events(source, sending || more_waiting ? EPOLLOUT
                                                 : connection->call      ? 0
                                                                         : EPOLLIN);
}

static int admission_run(void *state, Error *error) {
    Connection *connection = state;

    return connection->refused ? 0 : credentials_check_namespaces(&connection->peer, error);
}

static void admission_finish(void *state, int result, const Error *error) {
    Connection *connection = state;

    closep(&connection->peer.pidfd);
    if (result == -EDQUOT) {
        connection_turn_away(TAKE_FD(connection->fd), error->text);
        connection_free(connection);
        return;
    }
    if (result < 0) {
        connection->refused = true;
        connection->refusal = *error;
    }
    if (sd_event_add_io(connection->server->sessions->event, &connection->source, connection->fd,
                        EPOLLIN, on_ready, connection) < 0)
        connection_free(connection);
}

/* A new socket has room for this, and the client reads it even if its own call goes nowhere. */
void connection_turn_away(int fd, const char *message) {
    _cleanup_(array_clear) Buffer reply = {0};

    if (append_limit_error(&reply, message) >= 0)
        send(fd, reply.items, reply.count, MSG_NOSIGNAL);
    close(fd);
}

int connection_new(Server *server, int fd) {
    static const JobType admission = {.run = admission_run, .finish = admission_finish};
    Connection *connection = calloc(1, sizeof(*connection));

    if (!connection) {
        close(fd);
        return -ENOMEM;
    }
    connection->server = server;
    connection->fd = fd;
    connection->peer.pidfd = -1;
    connection->refused =
        credentials_of_peer(fd, &connection->caller, &connection->peer, &connection->refusal) < 0;
    connection->inbox.max_depth = server->sessions->config->limits.message_depth;
    DL_APPEND(server->connections, connection);

    Account *account = quota_account(server->sessions->quota,
                                     connection->refused ? STRANGER : connection->caller.uid);
    Error error;
    connection->charge = charge_of(account, RESOURCE_CONNECTIONS);
    connection->queued = charge_of(account, RESOURCE_QUEUED_REPLIES);
    if ((account ? charge_add(&connection->charge, 1, &error) : error_oom(&error)) < 0) {
        connection_turn_away(TAKE_FD(connection->fd), error.text);
        connection_free(connection);
        return 0;
    }
    job_submit(server->sessions->jobs, POOL_ADMISSIONS, connection->caller.uid, &admission,
               connection);
    return 0;
}

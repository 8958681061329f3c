#include "client/alerts/http.h"

#include <inttypes.h>
#include <microhttpd.h>
#include <poll.h>
#include <stdatomic.h>

#include "client/alerts/pem.h"
#include "common/clock.h"
#include "common/quantity.h"
#include "common/text.h"

#define TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"
#define LINGER_NS NS_PER_S

/* libmicrohttpd also counts those that have been dropped, until their threads have ended. */
enum { MAX_SOCKETS = 4 * MAX_CONNECTIONS };

/* One request. libmicrohttpd calls for its head, for each piece of its body, and at its end. */
typedef struct Exchange {
    Http *http;
    struct MHD_Connection *connection;
    Buffer body;
    uint64_t received;
    bool complete;
} Exchange;

static const char *header(const Exchange *exchange, const char *name) {
    return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

static void renew_deadline(const Exchange *exchange, bool showed_token) {
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT);

    connections_renew(&exchange->http->connections, info->socket_context, showed_token);
}

/* Takes over `text`. `name` and `value` are one more header, if any. */
static enum MHD_Result respond(const Exchange *exchange, unsigned status, char *text,
                               const char *name, const char *value) {
    struct MHD_Response *response =
        text ? MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_COPY) : NULL;

    free(text);
    if (!response)
        return MHD_NO;
    if (name)
        MHD_add_response_header(response, name, value);
    if (!MHD_get_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE))
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                                "text/plain; charset=utf-8");

    enum MHD_Result result = MHD_queue_response(exchange->connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static char *line_of(const char *message) {
    _cleanup_free_ char *printable = text_to_printable(message);

    return printable ? text_format("%s\n", printable) : NULL;
}

static enum MHD_Result say(const Exchange *exchange, unsigned status, const char *message) {
    return respond(exchange, status, line_of(message), NULL, NULL);
}

/* Anyone can cause these, so the log gets one a second. */
static void log_sparingly(Http *http, const char *what, const char *why) {
    uint64_t now = clock_ns(CLOCK_MONOTONIC), last = http->logged_ns;

    if (now >= last + NS_PER_S && atomic_compare_exchange_strong(&http->logged_ns, &last, now))
        print_note("%s: %s", what, why);
}

static enum MHD_Result refuse(const Exchange *exchange, Refusal refusal, const char *why) {
    static const unsigned statuses[REFUSAL_COUNT] = {
        [REFUSAL_UNAUTHORIZED] = MHD_HTTP_UNAUTHORIZED,
        [REFUSAL_MALFORMED] = MHD_HTTP_BAD_REQUEST,
        [REFUSAL_TOO_LARGE] = MHD_HTTP_CONTENT_TOO_LARGE,
    };

    exchange->http->refusals[refusal]++;
    log_sparingly(exchange->http, "refused a webhook", why);
    return respond(exchange, statuses[refusal], line_of(why),
                   refusal == REFUSAL_UNAUTHORIZED ? MHD_HTTP_HEADER_WWW_AUTHENTICATE : NULL,
                   "Bearer");
}

static enum MHD_Result refuse_size(const Exchange *exchange) {
    Error why;

    error_format(
        &why, 0,
        "the body is over the limit of %s; make the sender's groups smaller with group_by, or set max_alerts",
        format_size(WEBHOOK_MAX_BYTES).text);
    return refuse(exchange, REFUSAL_TOO_LARGE, why.text);
}

static enum MHD_Result refuse_method(const Exchange *exchange, const char *allowed) {
    return respond(exchange, MHD_HTTP_METHOD_NOT_ALLOWED, text_format("use one of %s\n", allowed),
                   MHD_HTTP_HEADER_ALLOW, allowed);
}

/* Turns down all that the head alone rules out, so that no such body is waited for. */
static enum MHD_Result check_head(const Exchange *exchange, const char *path, const char *method) {
    const char *length = header(exchange, MHD_HTTP_HEADER_CONTENT_LENGTH);

    if (streq(path, "/metrics"))
        return streq(method, "GET") || streq(method, "HEAD") ? MHD_YES
                                                             : refuse_method(exchange, "GET, HEAD");
    if (!exchange->http->config->token_file)
        return say(exchange, MHD_HTTP_NOT_FOUND, "without a token-file there is only /metrics");
    if (!streq(path, "/alerts"))
        return say(exchange, MHD_HTTP_NOT_FOUND, "there is only /alerts and /metrics");
    if (!streq(method, "POST") && !streq(method, "PUT"))
        return refuse_method(exchange, "POST, PUT");
    if (!token_admits(&exchange->http->token, header(exchange, MHD_HTTP_HEADER_AUTHORIZATION)))
        return refuse(exchange, REFUSAL_UNAUTHORIZED, "the bearer token is missing or wrong");

    renew_deadline(exchange, true);
    if (length && strtoull(length, NULL, 10) > WEBHOOK_MAX_BYTES)
        return refuse_size(exchange);
    return MHD_YES;
}

/* No answer can be given in the middle of a chunked body, so one too large is read on a while. */
static enum MHD_Result take_piece(Exchange *exchange, const char *data, size_t size) {
    exchange->received += size;
    if (exchange->received > WEBHOOK_MAX_BYTES)
        return exchange->received <= 64 * WEBHOOK_MAX_BYTES ? MHD_YES : MHD_NO;
    return buffer_append(&exchange->body, data, size) >= 0 ? MHD_YES : MHD_NO;
}

static void log_omissions(const AlertBatch *webhook, const Error *malformed) {
    if (webhook->truncated > 0)
        print_note("the sender left %" PRIu64 " alerts out of a webhook; raise its max_alerts, or "
                   "make its groups smaller with group_by",
                   webhook->truncated);
    if (webhook->malformed > 0)
        print_note("skipped %zu malformed alerts of a webhook, such as %s", webhook->malformed,
                   malformed->text);
}

static enum MHD_Result answer_alerts(const Exchange *exchange) {
    _cleanup_(alert_batch_clear) AlertBatch webhook = {0};
    Error error;

    if (exchange->received > WEBHOOK_MAX_BYTES)
        return refuse_size(exchange);

    int r = webhook_parse(buffer_bytes(&exchange->body), &webhook, &error);
    if (r < 0 && r != -ENOMEM) {
        error_format(&error, 0, "the body is no Alertmanager or Grafana webhook: %s", error.text);
        return refuse(exchange, REFUSAL_MALFORMED, error.text);
    }
    if (r >= 0) {
        log_omissions(&webhook, &error);
        r = dispatcher_submit(exchange->http->dispatcher, &webhook, &error);
    }
    if (r < 0) {
        print_note("cannot take alerts now: %s", error.text);
        return say(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, error.text);
    }
    return r ? say(exchange, MHD_HTTP_OK, "done") : say(exchange, MHD_HTTP_ACCEPTED, "under way");
}

static enum MHD_Result answer_metrics(const Exchange *exchange) {
    const Http *http = exchange->http;

    return respond(
        exchange, MHD_HTTP_OK,
        metrics_render(http->config->socket, http->dispatcher, http->polls, http->refusals),
        MHD_HTTP_HEADER_CONTENT_TYPE, METRICS_CONTENT_TYPE);
}

static enum MHD_Result on_request(void *http, struct MHD_Connection *connection, const char *path,
                                  const char *method, _unused_ const char *version,
                                  const char *data, size_t *size, void **state) {
    Exchange *exchange = *state;

    if (!exchange) {
        *state = exchange = malloc(sizeof(*exchange));
        if (!exchange)
            return MHD_NO;
        *exchange = (Exchange){http, connection};
        return check_head(exchange, path, method);
    }
    if (*size > 0)
        return take_piece(exchange, data, TAKE(*size, 0));

    exchange->complete = true;
    renew_deadline(exchange, false);
    return streq(path, "/metrics") ? answer_metrics(exchange) : answer_alerts(exchange);
}

static int socket_of(struct MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode code) {
    Http *http = context;
    Connection *added;

    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
        connections_remove(&http->connections, TAKE_PTR(*state));
        return;
    }
    if (!connections_add(&http->connections, socket_of(connection), &added))
        log_sparingly(http, "too many connections", "dropped the oldest without the token");
    *state = added;
}

/* To close on a sender that is still sending resets the connection, and it never reads why. */
static void linger(struct MHD_Connection *connection) {
    int fd = socket_of(connection);
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + LINGER_NS;
    char unwanted[16 * KIB];

    shutdown(fd, SHUT_WR);
    for (uint64_t now; (now = clock_ns(CLOCK_MONOTONIC)) < deadline;)
        if (poll(&(struct pollfd){fd, POLLIN}, 1, (int)((deadline - now) / NS_PER_MS)) <= 0 ||
            read(fd, unwanted, sizeof(unwanted)) <= 0)
            break;
}

static void on_completed(_unused_ void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode code) {
    _cleanup_free_ Exchange *exchange = TAKE_PTR(*state);

    if (!exchange)
        return;
    if (!exchange->complete && code == MHD_REQUEST_TERMINATED_COMPLETED_OK)
        linger(connection);
    renew_deadline(exchange, false);
    array_clear(&exchange->body);
}

_printf_(2, 0) static void on_complaint(void *context, const char *format, va_list arguments) {
    Http *http = context;
    Error complaint;

    vsnprintf(complaint.text, sizeof(complaint.text), format, arguments);
    if (http->serving)
        log_sparingly(http, "HTTP", text_trim(complaint.text));
    else if (gettid() == getpid() && !*http->complaint.text)
        error_format(&http->complaint, 0, "%s", text_trim(complaint.text));
}

static int serve(Http *http, Error *error) {
    struct MHD_OptionItem tls[] = {
        {MHD_OPTION_HTTPS_MEM_CERT, 0, http->certificate},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, http->key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_END},
    };
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, http->listener.fd},
        {MHD_OPTION_CONNECTION_LIMIT, MAX_SOCKETS},
        {http->key ? MHD_OPTION_ARRAY : MHD_OPTION_END, 0, tls},
        {MHD_OPTION_END},
    };
    unsigned flags = MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC |
                     MHD_USE_ERROR_LOG | (http->key ? MHD_USE_TLS : 0);

    http->server = MHD_start_daemon(
        flags, 0, NULL, NULL, on_request, http, MHD_OPTION_EXTERNAL_LOGGER, on_complaint, http,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL, MHD_OPTION_NOTIFY_CONNECTION,
        on_connection, http, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    if (!http->server && http->key)
        return error_set(error, -EINVAL, "cannot serve TLS with %s and %s: %s",
                         http->config->tls_cert, http->config->tls_key, http->complaint.text);
    if (!http->server)
        return error_set(error, -EIO, "cannot serve HTTP: %s", http->complaint.text);

    http->serving = true;
    return 0;
}

int http_start(Http *http, const AlertsConfig *config, Dispatcher *dispatcher,
               const PollFigures *polls, Error *error) {
    http->config = config;
    http->dispatcher = dispatcher;
    http->polls = polls;
    http->connections = (Connections){config->request_timeout_ns, PTHREAD_MUTEX_INITIALIZER};

    int r = config->token_file ? token_load(config->token_file, &http->token, error) : 0;
    if (r >= 0 && config->tls_cert)
        r = pem_load(config->tls_cert, &http->certificate, error);
    if (r >= 0 && config->tls_key)
        r = pem_load(config->tls_key, &http->key, error);
    if (r >= 0)
        r = listener_open(config->listen, &http->listener, error);
    return r < 0 ? r : serve(http, error);
}

void http_stop(Http *http) {
    if (http->server)
        MHD_stop_daemon(http->server);
    free(http->certificate);
    free(http->key);
}

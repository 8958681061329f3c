#include "tests/system/mock-server.h"

#include <arpa/inet.h>
#include <microhttpd.h>

#include "common/lock.h"

struct Mock {
    const char *url;
    const char *certificate, *key;
    int fd;
    struct MHD_Daemon *server;
    _Atomic size_t requests;

    pthread_mutex_t lock; /* Over all that follows. */
    pthread_cond_t changed;
    unsigned status;
    char *body;
    Buffer heard;
};

Certificate certificate_make(const char *name) {
    Certificate made = {scratch(format("%s.crt", name)), scratch(format("%s.key", name))};

    ok(run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
           "-nodes", "-subj", format("/CN=%s", name), "-addext", "subjectAltName=IP:127.0.0.1",
           "-keyout", made.key, "-out", made.path));
    return made;
}

static void hear(Mock *mock, const char *text) {
    buffer_append(&mock->heard, text, strlen(text));
}

static enum MHD_Result hear_pair(void *mock, _unused_ enum MHD_ValueKind kind, const char *key,
                                 const char *value) {
    for (const char *const *part = ARGV(key, ": ", value ?: "", "\n"); *part; part++)
        hear(mock, *part);
    return MHD_YES;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method,
                                  _unused_ const char *version, const char *data, size_t *size,
                                  void **state) {
    Mock *mock = context;
    LOCK_SCOPE(&mock->lock);

    if (!TAKE(*state, mock)) {
        hear_pair(mock, 0, method, path);
        MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND | MHD_HEADER_KIND, hear_pair,
                                  mock);
        return MHD_YES;
    }
    if (*size > 0)
        return buffer_append(&mock->heard, data, TAKE(*size, 0)) >= 0 ? MHD_YES : MHD_NO;

    hear(mock, "\n");
    mock->requests++;
    while (mock->status == MOCK_HANGS)
        pthread_cond_wait(&mock->changed, &mock->lock);

    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(mock->body), mock->body, MHD_RESPMEM_MUST_COPY);
    if (mock->status / 100 == 3)
        MHD_add_response_header(response, MHD_HTTP_HEADER_LOCATION, mock->body);

    enum MHD_Result result = MHD_queue_response(connection, mock->status, response);
    MHD_destroy_response(response);
    return result;
}

static void mock_free(void *object) {
    Mock *mock = object;

    mock_answer(mock, MHD_HTTP_SERVICE_UNAVAILABLE, "");
    if (mock->server)
        MHD_stop_daemon(mock->server);
    else
        close(mock->fd);
    array_clear(&mock->heard);
    free(mock->body);
    free(mock);
}

Mock *mock_new(const Certificate *certificate) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    cr_assert_eq(bind(fd, (struct sockaddr *)&address, sizeof(address)), 0);
    cr_assert_eq(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}), 0);

    Mock *mock = malloc(sizeof(*mock));
    cr_assert_not_null(mock);
    *mock = (Mock){
        .url = format("http%s://127.0.0.1:%u", certificate ? "s" : "", ntohs(address.sin_port)),
        .certificate = certificate ? read_text(certificate->path) : NULL,
        .key = certificate ? read_text(certificate->key) : NULL,
        .fd = fd,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    mock_answer(mock, MHD_HTTP_OK, "[]");
    return at_teardown(mock_free, mock);
}

Mock *mock_listen(Mock *mock) {
    unsigned flags = MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC |
                     (mock->key ? MHD_USE_TLS : 0);

    cr_assert_eq(listen(mock->fd, SOMAXCONN), 0);
    mock->server =
        MHD_start_daemon(flags, 0, NULL, NULL, on_request, mock, MHD_OPTION_LISTEN_SOCKET, mock->fd,
                         mock->key ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, mock->certificate,
                         MHD_OPTION_HTTPS_MEM_KEY, mock->key, MHD_OPTION_END);
    cr_assert_not_null(mock->server);
    return mock;
}

const char *mock_url(const Mock *mock) {
    return mock->url;
}

void mock_answer(Mock *mock, unsigned status, const char *body) {
    LOCK_SCOPE(&mock->lock);

    mock->status = status;
    text_assign(&mock->body, body);
    pthread_cond_broadcast(&mock->changed);
}

void mock_await(Mock *mock, size_t requests) {
    size_t wanted = mock->requests + requests;

    AWAIT(mock->requests >= wanted);
}

const char *mock_heard(Mock *mock) {
    LOCK_SCOPE(&mock->lock);

    return format("%.*s", (int)mock->heard.count, (const char *)mock->heard.items ?: "");
}

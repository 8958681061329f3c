/* The guards on the port of pttrace-alerts: the token, TLS, and limits on requests. */
#include <netinet/in.h>
#include <poll.h>

#include "tests/system/mock-server.h"
#include "tests/system/webhook.h"

SUITE(alerts_http);

#define NO_ALERTS "{\"alerts\": []}"

static void close_socket(void *fd) {
    close((int)(intptr_t)fd);
}

static bool send_text(int fd, const char *text) {
    return send(fd, text, strlen(text), MSG_NOSIGNAL) == (ssize_t)strlen(text);
}

static int begin_request(Receiver receiver, const char *start) {
    uint16_t port = (uint16_t)strtoul(strrchr(receiver.url, ':') + 1, NULL, 10);
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    cr_assert_eq(connect(fd, (struct sockaddr *)&address, sizeof(address)), 0);
    at_teardown(close_socket, (void *)(intptr_t)fd);
    cr_assert(send_text(fd, start));
    return fd;
}

static char *receive_text(int fd) {
    char text[KIB];
    ssize_t size = read(fd, text, sizeof(text));

    return format("%.*s", (int)MAX(size, 0), text);
}

static bool is_dropped(int fd) {
    return poll(&(struct pollfd){fd, POLLRDHUP}, 1, 0) > 0;
}

#define HEAD_WITH_TOKEN "POST /alerts HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer " TOKEN "\r\n"

Test(alerts_http, connections_without_the_token_make_way) {
    Receiver receiver = start_with_session("request-timeout = 1h\n");
    int slow[200];
    int sender = begin_request(
        receiver, format(HEAD_WITH_TOKEN "Expect: 100-continue\r\nContent-Length: %zu\r\n\r\n",
                         strlen(NO_ALERTS)));

    assert_contains(receive_text(sender), "100 Continue");
    for (size_t i = 0; i < ELEMENTSOF(slow); i++)
        slow[i] = begin_request(receiver, "POST /al");

    deliver(receiver, alert("1", "'session': 'web'"));
    await_outcome(receiver, "snapshot", 1);
    cr_assert(is_dropped(slow[0]));
    cr_assert_not(is_dropped(slow[ELEMENTSOF(slow) - 1]));
    cr_assert(send_text(sender, NO_ALERTS));
    assert_contains(receive_text(sender), "200 OK");
}

Test(alerts_http, a_request_that_trickles_in_meets_its_deadline) {
    Receiver receiver = receiver_start("request-timeout = 300ms\n");
    int head = begin_request(receiver, "GET /metrics HTTP/1.1\r\nX: ");
    int body = begin_request(receiver, HEAD_WITH_TOKEN "Content-Length: 1000000\r\n\r\n");

    AWAIT(!send_text(head, "x") + !send_text(body, " ") == 2);
    cr_assert_str_empty(receive_text(head));
    cr_assert_str_empty(receive_text(body));
}

Test(alerts_http, only_the_token_admits) {
    Receiver receiver = start_with_session(NULL);
    const char *body = webhook(alert("1", "'session': 'web'"));
    const char *const *wrong = ARGV("", "Bearer", "Bearer s3cret", ("Bearer " TOKEN "x"), TOKEN,
                                    ("Basic " TOKEN), format("Bearer " TOKEN "%02000d", 0));

    for (; *wrong; wrong++)
        cr_assert_eq(
            request(receiver, "/alerts", "-H", format("Authorization: %s", *wrong), "-d", body),
            401, "%s", *wrong);
    cr_assert_eq(metric(receiver, "pttrace_webhooks_refused_total{reason=\"unauthorized\"}"), 7);
    cr_assert_eq(snapshots_of("web"), 0);

    request(receiver, "/alerts", "-H", ("authorization: bearer  " TOKEN), "-d", body);
    await_outcome(receiver, "snapshot", 1);
}

Test(alerts_http, token_files_are_read_as_people_save_them) {
    for (const char *const *saved = ARGV(TOKEN, (TOKEN "\r\n"), ("\ufeff\n " TOKEN " \n\n"));
         *saved; saved++) {
        write_text(scratch("token"), *saved);
        cr_assert_eq(post(receiver_start(NULL), NO_ALERTS), 200);
    }

    write_text(scratch("token"), " \n");
    assert_refused(run_argv(receiver_command(NULL)), 1, "is empty");
    write_text(scratch("token"), "one\ntwo\n");
    assert_refused(run_argv(receiver_command(NULL)), 1, "one line");
    write_file(scratch("token"), "\xff\xfet\0", 4);
    assert_refused(run_argv(receiver_command(NULL)), 1, "save it as UTF-8");
    assert_refused(run(product("pttrace-alerts"), "--config", "/dev/null"), 2, "--token-file");
}

Test(alerts_http, bad_requests_get_4xx) {
    Receiver receiver = receiver_start(NULL);
    const char *huge = format("%s%*s", NO_ALERTS, 8 << 20, ""), *labels = "'a': 'b'";
    const char *from_file = format("@%s", scratch("body"));

    for (int i = 0; i < 300; i++)
        labels = format("%s, 'l%d': ''", labels, i);
    for (const char *const *bad =
             ARGV("", "[]", "{}", "{\"alerts\": [", webhook("1"), webhook("null"), webhook("{}"),
                  webhook(alert("1", "'pid': 1")), webhook(alert("1", labels)));
         *bad; bad++)
        cr_assert_eq(post(receiver, *bad), 400, "%s", *bad);
    assert_contains(read_text(scratch("answer")), "more than 256 labels");

    cr_assert_eq(post(receiver, huge), 413);
    for (const char *const *way = ARGV("Expect:", "Transfer-Encoding: chunked"); *way; way++)
        cr_assert_eq(
            request(receiver, "/alerts", AUTHORIZED, "-H", *way, "--data-binary", from_file), 413);
    cr_assert_eq(request(receiver, "/alerts", AUTHORIZED), 405);
    cr_assert_eq(request(receiver, "/metrics", "-d", ""), 405);
    cr_assert_eq(request(receiver, "/"), 404);
    cr_assert_eq(post(receiver, format("%.*s", 1 << 20, huge)), 200);
}

Test(alerts_http, tls) {
    Certificate certificate = certificate_make("receiver");
    const char *cert = certificate.path, *key = certificate.key;
    Receiver receiver = start_with_session(format("tls-cert = %s\ntls-key = %s\n", cert, key));
    Receiver plain = {.url = format("http%s", skip_prefix(receiver.url, "https"))};
    const char *body = webhook(alert("1", "'session': 'web'"));

    cr_assert_eq(post(plain, body), 0);
    cr_assert_eq(request(receiver, "/alerts", "--cacert", cert, "-d", body), 401);
    cr_assert_eq(request(receiver, "/alerts", "--cacert", cert, AUTHORIZED, "-d", body) / 100, 2);
    AWAIT(snapshots_of("web") == 1);

    assert_refused(run_argv(receiver_command(format("tls-cert = %s\n", cert))), 2, "--tls-key");
    assert_refused(run_argv(receiver_command(format("tls-cert = %s\ntls-key = %s\n", cert, cert))),
                   1, "cannot serve TLS");
}

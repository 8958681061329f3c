/* The shipped examples, under the real Prometheus and Alertmanager. */
#include "tests/system/receiver.h"

SUITE(alerts_prometheus);

/* The examples change only in their addresses, their paths and their pace. */
static const char *adapt(const char *name, const char *sed_script) {
    write_text(scratch(name), ok(run("sed", sed_script, source_path(format("etc/%s", name)))));
    return scratch(name);
}

/* Starts one of the two on a free port of loopback, and returns that address. */
static const char *serve(const char *name, const char *config, const char *store,
                         const char *more) {
    Child *server = child_start(ARGV("sh", "-c", "exec \"$@\" 2>&1", "sh", name, "--config.file",
                                     config, "--web.listen-address=127.0.0.1:0", store, more));

    for (;;) {
        const char *found = strstr(child_read_line(server), "\"Listening on\" address=");

        if (found)
            return strchr(found, '=') + 1;
    }
}

Test(alerts_prometheus, a_slow_server_fires_the_rule_and_the_recording_names_the_fault) {
    skip_under_asan();
    if (geteuid() != 0)
        cr_skip_test("needs root, for probes");

    daemon_start(NULL);
    Child *shop = child_start(ARGV(program("shop"))), *watch = watch_start();
    const char *shop_port = child_read_line(shop);
    attach(shop, "--name", "shop", "--engine", "sample");

    Receiver receiver = receiver_start(read_text(source_path("etc/alerts.conf")));
    const char *to_receiver = format("s|127.0.0.1:9779|%s|", skip_prefix(receiver.url, "http://"));
    const char *alertmanager =
        serve("prometheus-alertmanager",
              adapt("alertmanager.yml", format("%s; s|/etc/prometheus/pttrace.token|%s|",
                                               to_receiver, scratch("token"))),
              format("--storage.path=%s", scratch("alertmanager")), "--cluster.listen-address=");

    adapt("prometheus-rules.yml", "s/1m/2s/; s/30s/500ms/");
    const char *prometheus = serve(
        "prometheus",
        adapt("prometheus.yml", format("%s; s/127.0.0.1:9093/%s/; s/8080/%s/; s/15s/250ms/",
                                       to_receiver, alertmanager, shop_port)),
        format("--storage.tsdb.path=%s", scratch("prometheus")), "--rules.alert.resend-delay=1s");

    /* Prometheus is scraping, and a healthy server sets nothing off. */
    Receiver api = {.url = format("http://%s", prometheus)};
    AWAIT(request(api, "/api/v1/query?query=pttrace_sessions") == 200 &&
          strstr(read_text(scratch("answer")), ",\"1\"]"));
    cr_assert_eq(length_at(session_named("shop"), "/triggers"), 0);

    child_write_line(shop, "turn slow");
    const char *recording = text_at(watch_await(watch, "recording"), "/recording/path");
    json_object *manifest = manifest_of(recording);

    await_outcome(receiver, "armed", 1);
    cr_assert_str_eq(text_at(manifest, "/labels/alertname"), "SlowRequests");
    cr_assert_str_eq(text_at(manifest, "/labels/host"), "127.0.0.1");
    cr_assert_str_eq(text_at(manifest, "/trigger/function"), "handle_request");
    cr_assert_geq(int_at(manifest, "/trigger/durationNs"), 20 * NS_PER_MS);
    assert_sampled(report_of(recording), "rebuild_index");
}

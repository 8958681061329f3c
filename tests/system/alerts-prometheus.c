/* The shipped examples, under the real Prometheus and Alertmanager. */
#include "tests/system/monitoring.h"

SUITE(alerts_prometheus);

Test(alerts_prometheus, a_slow_server_fires_the_rule_and_the_recording_names_the_fault) {
    if (geteuid() != 0)
        cr_skip_test("needs root, for probes");

    daemon_start(NULL);
    Child *shop = child_start(ARGV(program("shop"))), *watch = watch_start();
    const char *shop_port = child_read_line(shop);
    attach(shop, "--name", "shop", "--engine", "sample");

    Receiver receiver = receiver_start(read_text(source_path("etc/alerts.conf")));
    const char *alertmanager = alertmanager_start(adapt("alertmanager.yml", lead_to(receiver)));

    /* The examples change only in their addresses, their paths and their pace. */
    adapt("prometheus-rules.yml", "s/1m/2s/; s/30s/500ms/");
    const char *prometheus = prometheus_start(
        adapt("prometheus.yml", format("%s; s/127.0.0.1:9093/%s/; s/8080/%s/; s/15s/250ms/",
                                       lead_to(receiver), alertmanager, shop_port)));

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

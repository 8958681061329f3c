#include "tests/system/monitoring.h"

#define LISTENING "\"Listening on\" address="
#define ON_LOOPBACK "--web.listen-address=127.0.0.1:0"

const char *adapt(const char *name, const char *sed_script) {
    write_text(scratch(name), ok(run("sed", sed_script, source_path(format("etc/%s", name)))));
    return scratch(name);
}

const char *server_start(const char *announcement, const char *const *argv) {
    const char *merged[16] = {"sh", "-c", "exec \"$@\" 2>&1", "sh"};

    for (size_t i = 0; argv[i]; i++)
        merged[i + 4] = argv[i];
    for (Child *server = child_start(merged);;) {
        const char *found = strstr(child_read_line(server), announcement);

        if (found)
            return found + strlen(announcement);
    }
}

const char *alertmanager_start(const char *config) {
    return server_start(LISTENING, ARGV("prometheus-alertmanager", "--config.file", config,
                                        ON_LOOPBACK, "--cluster.listen-address=", "--storage.path",
                                        scratch("alertmanager")));
}

const char *prometheus_start(const char *config) {
    return server_start(LISTENING, ARGV("prometheus", "--config.file", config, ON_LOOPBACK,
                                        "--storage.tsdb.path", scratch("prometheus"),
                                        "--rules.alert.resend-delay=1s"));
}

const char *lead_to(Receiver receiver) {
    return format("s|127.0.0.1:9779|%s|; s|/etc/prometheus/pttrace.token|%s|",
                  skip_prefix(receiver.url, "http://"), scratch("token"));
}

void alertmanager_post(const char *address, const char *path, const char *json) {
    Receiver api = {.url = format("http://%s/api/v2/", address)};

    cr_assert_eq(request(api, path, "--json", requote(json)), 200, "%s",
                 read_text(scratch("answer")));
}

#include "tests/guest/support/receiver.h"

static void remove_receiver(_unused_ void *unused) {
    systemctl("stop", SERVICE);
    ok(run("rm", "-f", "/etc/pttrace/alerts.token", "/etc/pttrace/alerts.conf"));
}

void start_receiver(const char *configuration) {
    ok(run("install", "-D", "-m", "600", "/dev/null", "/etc/pttrace/alerts.token"));
    at_teardown(remove_receiver, SERVICE);
    write_text("/etc/pttrace/alerts.token", "secret\n");
    write_text("/etc/pttrace/alerts.conf", configuration);
    systemctl("start", SERVICE);
}

void fire(const char *label, const char *value) {
    ok(run("wget", "-qO-", "--header", "Authorization: Bearer secret", "--post-data",
           format("{\"alerts\": [{\"status\": \"firing\", \"labels\": {\"alertname\": \"Stuck\", "
                  "\"%s\": \"%s\"}}]}",
                  label, value),
           (URL "/alerts")));
}

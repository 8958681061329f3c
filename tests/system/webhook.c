#include "tests/system/webhook.h"

char *alert_with(const char *status, const char *id, const char *start, const char *labels) {
    return requote(
        format("{'status': '%s', 'fingerprint': '%s', 'startsAt': '%s', 'annotations': {},"
               " 'labels': {'alertname': 'Stuck', %s}}",
               status, id, start, labels));
}

char *alert(const char *id, const char *labels) {
    return alert_with("firing", id, "2024-03-01T10:00:00.5Z", labels);
}

char *webhook(const char *alerts) {
    return format("{\"version\": \"4\", \"status\": \"firing\", \"alerts\": [%s]}", alerts);
}

void deliver(Receiver receiver, const char *alerts) {
    int status = post(receiver, webhook(alerts));

    cr_assert(status == 200 || status == 202, "%d: %s", status, read_text(scratch("answer")));
}

Receiver start_with_session(const char *configuration) {
    start_web_session();
    return receiver_start(configuration);
}

bool logged(Receiver receiver, const char *text) {
    return strstr(read_text(receiver.child->err_path), text);
}

/* A webhook's body, as far as the selectors that would go to the daemon. */
#include "client/alerts/rule.h"
#include "tests/fuzz/support.h"

static void check_selectors(const Rule *rule, const Alert *alert) {
    _cleanup_(selectors_clear) Selectors selectors = {0};

    REQUIRE(rule_select(rule, alert, &selectors) >= 0);
    ARRAY_FOREACH(which, &selectors)
        REQUIRE(!which->all && (which->session || which->pid > 0 || which->unit));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_(webhook_clear) Webhook webhook = {0};
    Error error = {0};

    if (webhook_parse((Bytes){data, size}, &webhook, &error) < 0) {
        REQUIRE(*error.text && webhook.alerts.count == 0);
        return 0;
    }

    ARRAY_FOREACH(alert, &webhook.alerts) {
        _cleanup_(alert_clear) Alert repeat = {0};

        REQUIRE(alert->labels.count <= ALERT_MAX_LABELS);
        REQUIRE(schema_copy(&alert_schema, alert, &repeat) >= 0);
        REQUIRE(alert_identity(&repeat) == alert_identity(alert));
        check_selectors(&(Rule){0}, alert);
        check_selectors(&(Rule){.unit = "{job}@{pid}.service"}, alert);
    }
    return 0;
}

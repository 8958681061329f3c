/* A webhook's body or Alertmanager's listing, as far as the call that would go to the daemon. */
#include "client/alerts/details.h"
#include "client/alerts/firings.h"
#include "tests/fuzz/support.h"

static void check_selectors(const Rule *rule, const Alert *alert) {
    _cleanup_(selectors_clear) Selectors selectors = {0};

    REQUIRE(rule_select(rule, alert, &selectors) >= 0);
    ARRAY_FOREACH(which, &selectors)
        REQUIRE(!which->all && (which->session || which->pid > 0 || which->unit || which->cgroup ||
                                which->container));
}

/* The room is small, so that short inputs are cut too. It does not count the fields' names. */
static void check_details(const Alert *alert) {
    enum { ROOM = 128, NAMES = 128 };
    _cleanup_(manifest_alert_clear) ManifestAlert details = {0};

    REQUIRE(alert_details(alert, ROOM, &details) >= 0);

    _cleanup_json_ json_object *json = schema_write(&manifest_alert_schema, &details);
    REQUIRE(strlen(json_to_line(json)) <= ROOM + NAMES);
}

static void check_alert(const Alert *alert) {
    _cleanup_(alert_clear) Alert repeat = {0};

    REQUIRE(alert->labels.count <= ALERT_MAX_LABELS);
    REQUIRE(schema_copy(&alert_schema, alert, &repeat) >= 0);
    REQUIRE(alert_identity(&repeat) == alert_identity(alert));
    check_selectors(&(Rule){0}, alert);
    check_selectors(&(Rule){.unit = "{job}@{pid}.service"}, alert);
    check_details(alert);
}

static void check_due_once(AlertBatch *listing) {
    _cleanup_(firings_clear) Firings firings = {0};
    _cleanup_(due_clear) Due first = {0}, second = {0};

    REQUIRE(firings_update(&firings, 0, listing) >= 0 && firings_collect(&firings, &first) >= 0);
    REQUIRE(first.batch.alerts.count == first.active && first.active <= listing->alerts.count);
    firings_confirm(&firings);
    REQUIRE(firings_collect(&firings, &second) >= 0 && second.batch.alerts.count == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_(alert_batch_clear) AlertBatch batch = {0};
    Error error = {0};

    if (webhook_parse((Bytes){data, size}, &batch, &error) < 0 &&
        listing_parse((Bytes){data, size}, &batch, &error) < 0) {
        REQUIRE(*error.text && batch.alerts.count == 0);
        return 0;
    }

    ARRAY_FOREACH(alert, &batch.alerts)
        check_alert(alert);
    check_due_once(&batch);
    return 0;
}

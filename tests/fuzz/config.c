/* Each input is read as pttraced.conf, as a file of sessions.d and as alerts.conf. */
#include "daemon/base/config.h"
#include "client/alerts/config.h"
#include "daemon/group/drop-in.h"
#include "tests/fuzz/support.h"

static void check_daemon(const char *path) {
    _cleanup_(config_clear) Config config = {0};
    Error error = {0};

    if (config_load(path, &config, &error) < 0) {
        REQUIRE(strstr(error.text, path));
        return;
    }
    REQUIRE(config.socket_mode <= 0777 && config.worker_timeout_ns > 0);
    REQUIRE(!config.store || *config.store == '/');
}

static void check_drop_in(const char *path) {
    _cleanup_(watch_plan_clear) WatchPlan plan = {0};
    Error error = {0};

    if (drop_in_read(path, &plan, &error) < 0) {
        REQUIRE(strstr(error.text, path));
        return;
    }
    REQUIRE(!strchr(plan.request.unit, '/') && !strchr(plan.request.name, '/'));
}

static void check_alerts(const char *path) {
    _cleanup_(alerts_config_clear) AlertsConfig config = {0};
    Error error = {0};

    if (alerts_config_load(path, &config, &error) < 0) {
        REQUIRE(strstr(error.text, path));
        return;
    }
    ARRAY_FOREACH(rule, &config.rules)
        REQUIRE(*rule->name);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *path = fuzz_write("fuzz.conf", (Bytes){data, size});

    check_daemon(path);
    check_drop_in(path);
    check_alerts(path);
    return 0;
}

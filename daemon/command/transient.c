#include "daemon/command/transient.h"

#include <poll.h>
#include <signal.h>
#include <systemd/sd-bus.h>

#include "common/quantity.h"
#include "common/text.h"

/* systemd's own socket for root, which is there with or without a D-Bus daemon. */
#define SYSTEMD_ADDRESS "unix:path=/run/systemd/private"
#define SYSTEMD "org.freedesktop.systemd1"
#define SYSTEMD_PATH "/org/freedesktop/systemd1"
#define MANAGER SYSTEMD ".Manager"

#define KILL_AFTER_US (5 * NS_PER_S / NS_PER_US)

typedef struct Service {
    sd_bus *bus;
    sd_bus_error failure;
    char name[80];
    char job_result[32]; /* Empty until it has ended. */
} Service;

static void service_clear(Service *service) {
    sd_bus_close_unref(service->bus);
    sd_bus_error_free(&service->failure);
}

bool transient_is_possible(void) {
    const char *pid = getenv("SYSTEMD_EXEC_PID");

    return geteuid() == 0 && getppid() == 1 && pid && strtol(pid, NULL, 10) == getpid();
}

static int on_job_removed(sd_bus_message *message, void *context, _unused_ sd_bus_error *failure) {
    Service *service = context;
    const char *unit, *result;

    if (sd_bus_message_read(message, "uoss", NULL, NULL, &unit, &result) > 0 &&
        streq(unit, service->name))
        snprintf(service->job_result, sizeof(service->job_result), "%s", result);
    return 0;
}

static int connect_to_systemd(Service *service) {
    int r = sd_bus_new(&service->bus);

    if (r >= 0)
        r = sd_bus_set_address(service->bus, SYSTEMD_ADDRESS);
    if (r >= 0)
        r = sd_bus_start(service->bus);
    if (r >= 0)
        r = sd_bus_match_signal(service->bus, NULL, NULL, SYSTEMD_PATH, MANAGER, "JobRemoved",
                                on_job_removed, service);
    return r;
}

/* A step that fails poisons the message or leaves it malformed, which sending it then reports. */
static void append_strings(sd_bus_message *message, const Strings *strings) {
    sd_bus_message_open_container(message, 'a', "s");
    ARRAY_FOREACH(string, strings)
        sd_bus_message_append(message, "s", *string);
    sd_bus_message_close_container(message);
}

static void open_property(sd_bus_message *message, const char *name, const char *type) {
    sd_bus_message_open_container(message, 'r', "sv");
    sd_bus_message_append(message, "s", name);
    sd_bus_message_open_container(message, 'v', type);
}

static void close_containers(sd_bus_message *message, int count) {
    while (count-- > 0)
        sd_bus_message_close_container(message);
}

static void append_properties(sd_bus_message *message, const Launch *launch) {
    char user[16], group[16];

    snprintf(user, sizeof(user), "%u", launch->user.uid);
    snprintf(group, sizeof(group), "%u", launch->user.gid);
    sd_bus_message_append(message, "(sv)", "Description", "s", "Command after a pttrace recording");
    sd_bus_message_append(message, "(sv)", "Type", "s", "oneshot");
    sd_bus_message_append(message, "(sv)(sv)", "User", "s", user, "Group", "s", group);
    sd_bus_message_append(message, "(sv)", "NoNewPrivileges", "b", true);
    sd_bus_message_append(message, "(sv)", "TimeoutStartUSec", "t",
                          MAX(launch->timeout_ns / NS_PER_US, 1));
    sd_bus_message_append(message, "(sv)", "TimeoutStopUSec", "t", KILL_AFTER_US);

    open_property(message, "Environment", "as");
    append_strings(message, &launch->environment);
    close_containers(message, 2);

    open_property(message, "ExecStartEx", "a(sasas)");
    sd_bus_message_open_container(message, 'a', "(sasas)");
    sd_bus_message_open_container(message, 'r', "sasas");
    sd_bus_message_append(message, "s", launch->arguments.items[0]);
    append_strings(message, &launch->arguments);
    sd_bus_message_append(message, "as", 1, "no-env-expand");
    close_containers(message, 4);
}

static int start(Service *service, const Launch *launch) {
    _cleanup_(sd_bus_message_unrefp) sd_bus_message *message = NULL;

    int r = sd_bus_message_new_method_call(service->bus, &message, SYSTEMD, SYSTEMD_PATH, MANAGER,
                                           "StartTransientUnit");
    if (r < 0)
        return r;

    sd_bus_message_append(message, "ss", service->name, "fail");
    sd_bus_message_open_container(message, 'a', "(sv)");
    append_properties(message, launch);
    sd_bus_message_close_container(message);
    r = sd_bus_message_append(message, "a(sa(sv))", 0);
    return r < 0 ? r : sd_bus_call(service->bus, message, 0, &service->failure, NULL);
}

/* The deadline is systemd's to keep. */
static int await_end(Service *service, int stop_fd) {
    while (!*service->job_result) {
        int r = sd_bus_process(service->bus, NULL);
        if (r < 0)
            return r;
        if (r > 0)
            continue;

        struct pollfd fds[] = {
            {stop_fd, POLLIN},
            {sd_bus_get_fd(service->bus), (short)sd_bus_get_events(service->bus)},
        };
        if (poll(fds, ELEMENTSOF(fds), -1) < 0 && errno != EINTR)
            return negative_errno();
        if (fds[0].revents)
            return -ECANCELED;
    }
    return 0;
}

/* A unit that has failed stays loaded, to be asked why, until it is reset. */
static int explain(Service *service, const Launch *launch, Error *error) {
    _cleanup_free_ char *path = NULL, *result = NULL;
    int32_t status = 0;

    if (sd_bus_path_encode(SYSTEMD_PATH "/unit", service->name, &path) >= 0) {
        sd_bus_get_property_string(service->bus, SYSTEMD, path, SYSTEMD ".Service", "Result", NULL,
                                   &result);
        sd_bus_get_property_trivial(service->bus, SYSTEMD, path, SYSTEMD ".Service",
                                    "ExecMainStatus", NULL, 'i', &status);
    }
    sd_bus_call_method(service->bus, SYSTEMD, SYSTEMD_PATH, MANAGER, "ResetFailedUnit", NULL, NULL,
                       "s", service->name);

    const char *why = result ?: service->job_result;
    if (streq(why, "timeout"))
        error_format(error, 0, "it was killed after %s (after-recording-timeout)",
                     format_duration(launch->timeout_ns).text);
    else if (streq(why, "exit-code"))
        error_format(error, 0, "it exited with %d", status);
    else if (streq(why, "signal") || streq(why, "core-dump"))
        error_format(error, 0, "it was killed by signal %d", status);
    else
        error_format(error, 0, "its job ended as '%s'", service->job_result);
    return error_set(error, -EIO, "%s; see 'journalctl -u %s'", error->text, service->name);
}

int transient_run(const Launch *launch, int stop_fd, Error *error) {
    _cleanup_(service_clear) Service service = {0};
    sd_id128_t id = SD_ID128_NULL;

    int r = sd_id128_randomize(&id);
    snprintf(service.name, sizeof(service.name), "pttrace-after-%.12s.service",
             sd_id128_to_string(id, (char[SD_ID128_STRING_MAX]){0}));
    if (r >= 0)
        r = connect_to_systemd(&service);
    if (r >= 0)
        r = start(&service, launch);
    if (r < 0 && service.failure.message)
        return error_set(error, r, "systemd did not start it: %s", service.failure.message);
    if (r < 0)
        return error_set_errno(error, r, "cannot ask systemd to start it");

    r = await_end(&service, stop_fd);
    if (r == -ECANCELED)
        return 0;
    if (r < 0)
        return error_set_errno(error, r, "lost sight of %s", service.name);
    return streq(service.job_result, "done") ? 0 : explain(&service, launch, error);
}

/* ptctl doctor: what this host can do, and how to fix what it cannot. */
#include <inttypes.h>
#include <sys/utsname.h>

#include "client/ptctl/self-test.h"
#include "client/ptctl/table.h"
#include "common/io.h"
#include "common/text.h"

#define PT_TYPE_FILE "/sys/bus/event_source/devices/intel_pt/type"

/* openat2() and close_range() came with Linux 5.6 and 5.9. */
enum { NEEDED_KERNEL_MAJOR = 5, NEEDED_KERNEL_MINOR = 9 };

typedef struct Check {
    char *name;
    bool ok;
    char *detail;
} Check;

typedef struct Findings {
    bool ready; /* The caller can record. */
    ARRAY(Check) checks;
} Findings;

// clang-format off
static const Schema check_schema = SCHEMA(Check,
    FIELD(Check, name, "name"),
    FIELD(Check, ok, "ok"),
    FIELD(Check, detail, "detail"));

static const Schema findings_schema = SCHEMA(Findings,
    FIELD(Findings, ready, "ready"),
    OBJECTS_FIELD(Findings, checks, "checks", check_schema));
// clang-format on

/* Takes over `detail`. */
static void add(Findings *findings, const char *name, bool ok, char *detail) {
    if (ARRAY_PUSH(&findings->checks, (Check){strdup(name), ok, detail}) < 0)
        free(detail);
}

static void check_kernel(Findings *findings) {
    struct utsname names;
    char *rest;

    uname(&names);
    long major = strtol(names.release, &rest, 10), minor = strtol(rest + (*rest == '.'), NULL, 10);
    bool ok = major > NEEDED_KERNEL_MAJOR ||
              (major == NEEDED_KERNEL_MAJOR && minor >= NEEDED_KERNEL_MINOR);
    add(findings, "kernel", ok,
        ok ? text_format("Linux %s", names.release)
           : text_format("Linux %s is too old; upgrade to %d.%d or later", names.release,
                         NEEDED_KERNEL_MAJOR, NEEDED_KERNEL_MINOR));
}

/* What can be told without a daemon. */
static void check_host(Findings *findings) {
    bool has_pt = access(PT_TYPE_FILE, F_OK) == 0;
    int64_t paranoid;

    add(findings, "pt", has_pt,
        strdup(has_pt
                   ? "this host has Intel PT"
                   : "this host has no Intel PT, which takes an Intel CPU and usually bare metal"));
    add(findings, "trail", true,
        strdup(
            "a program that is built with libpttrail can write a PTTRAIL_FILE without a daemon"));
    if (read_number_at(AT_FDCWD, "/proc/sys/kernel/perf_event_paranoid", 10, &paranoid) < 0)
        add(findings, "sample", false, strdup("this kernel was built without CONFIG_PERF_EVENTS"));
    else
        add(findings, "sample", true,
            text_format("kernel.perf_event_paranoid is %" PRId64 ", so a daemon %s", paranoid,
                        paranoid > 2 ? "needs root" : "can run without root too"));
}

static void check_daemon(const Remote *remote, Findings *findings) {
    _cleanup_(client_close) Client client = CLIENT_NONE;
    _cleanup_(diagnose_reply_clear) DiagnoseReply reply = {0};
    Error error;

    if (client_connect(remote->socket, &client, &error) < 0 ||
        client_call(&client, "Diagnose", &empty_schema, NULL, &diagnose_reply_schema, &reply,
                    &error) < 0) {
        add(findings, "daemon", false, strdup(error.text));
        check_host(findings);
        return;
    }

    add(findings, "daemon", true,
        text_format("pttraced %s on %s, %s root", reply.version, client.path,
                    reply.privileged ? "as" : "without"));
    add(findings, "store", !reply.store_unusable, TAKE_PTR(reply.store));
    ARRAY_FOREACH(engine, &reply.engines) {
        findings->ready |= engine->usable && !reply.store_unusable;
        add(findings, engine->name, engine->usable, TAKE_PTR(engine->detail));
    }
    if (reply.history.name)
        add(findings, reply.history.name, reply.history.usable, TAKE_PTR(reply.history.detail));
    if (reply.triggers.name)
        add(findings, reply.triggers.name, reply.triggers.usable, TAKE_PTR(reply.triggers.detail));
    ARRAY_FOREACH(problem, &reply.problems)
        add(findings, "limit", false, TAKE_PTR(*problem));
}

typedef struct Settings {
    Remote remote;
    bool self_test;
} Settings;

static const Option doctor_options[] = {
    {"self-test", NULL, "Record a known program with each engine, and check what is decoded",
     option_flag, offsetof(Settings, self_test)},
    {0},
};

static const Usage usage = {
    .command = "ptctl doctor",
    .summary =
        "Tell what this host can do, and how to fix what it cannot.\n"
        "The exit code is 0 if you can record with some engine, or with --self-test, if some\n"
        "check has passed and none has failed.",
    .example = "ptctl doctor",
    .options = {doctor_options, remote_options},
};

static int examine(const Remote *remote) {
    _cleanup_(table_clear) Table table =
        table_with((const char *[]){"CHECK", "OK", "DETAIL", NULL});
    Findings findings = {0};

    check_kernel(&findings);
    check_daemon(remote, &findings);
    ARRAY_FOREACH(check, &findings.checks) {
        table_add(&table, "%s", check->name ?: "");
        table_add(&table, "%s", check->ok ? "yes" : "no");
        table_add(&table, "%s", check->detail ?: "");
    }
    if (remote->json)
        print_json(&findings_schema, &findings);
    else
        table_print(&table);

    int status = findings.ready ? EXIT_SUCCESS : EXIT_FAILURE;
    schema_clear(&findings_schema, &findings);
    return status;
}

int command_doctor(int argc, char **argv) {
    Settings settings = {0};
    Operands operands = options_parse(&usage, argc, argv, &settings);

    if (operands.count > 0)
        return usage_error(&usage, "unexpected argument '%s'", operands.items[0]);
    return settings.self_test ? self_test(&settings.remote) : examine(&settings.remote);
}

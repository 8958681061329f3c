/* ptctl snapshot, stop and arm, which pick their sessions in the same way. */
#include "client/ptctl/remote.h"
#include "common/quantity.h"
#include "common/text.h"
#include "proto/attach-options.h"

typedef struct Settings {
    Remote remote;
    BatchRequest request;
} Settings;

static const Option selecting_options[] = {
    {"label", "K=V", "Sessions with this label; may be repeated", option_label,
     offsetof(Settings, request.which.labels)},
    {"unit", "NAME", "Sessions of this systemd unit's processes", option_text,
     offsetof(Settings, request.which.unit), .choices = unit_choices},
    {"cgroup", "PATH", "Sessions of the processes in this cgroup and below it", option_text,
     offsetof(Settings, request.which.cgroup)},
    {"container", "ID", "Sessions of this container's processes", option_text,
     offsetof(Settings, request.which.container)},
    {"all", NULL, "All of your sessions; for root, everyone's", option_flag,
     offsetof(Settings, request.which.all)},
    {"reason", "TEXT", "Why, to be kept in the recording", option_text,
     offsetof(Settings, request.reason)},
    {0},
};

static const Option snapshot_options[] = {
    {"skip-saved", NULL, "Pass over processes that have been snapshotted since they exited",
     option_flag, offsetof(Settings, request.skip_saved)},
    {0},
};

static const Option stop_options[] = {
    {"snapshot", NULL, "Take a last snapshot first", option_flag,
     offsetof(Settings, request.snapshot)},
    {0},
};

static const Option arm_options[] = {
    FUNCTION_TRIGGER_OPTIONS(offsetof(Settings, request.functions)),
    {"for", "DURATION", "Disarm after this long (default: never)", option_duration,
     offsetof(Settings, request.duration_ns)},
    {0},
};

static const Usage snapshot_usage = {
    .command = "ptctl snapshot",
    .operands = "NAME|PID",
    .summary = "Write what a session's rings hold to a recording, and print its directory.\n"
               "The session goes on.",
    .example = "ptctl snapshot web --reason 'requests time out'",
    .options = {selecting_options, snapshot_options, remote_options},
    .choices = session_choices,
};

static const Usage stop_usage = {
    .command = "ptctl stop",
    .operands = "NAME|PID",
    .summary = "End a session, and print the directories of all its recordings.",
    .example = "ptctl stop web --snapshot",
    .options = {stop_options, selecting_options, remote_options},
    .choices = session_choices,
};

static const Usage arm_usage = {
    .command = "ptctl arm",
    .operands = "NAME|PID",
    .summary = "Add triggers to a session, and print its name once they see every call.",
    .example = "ptctl arm web --on-slow handle_request:50ms --for 10min",
    .options = {arm_options, selecting_options, remote_options},
    .choices = session_choices,
};

static int select_by_operand(const Usage *usage, Operands operands, Selector *which) {
    const char *word = operands.items[0];
    uint64_t pid;
    Error error;

    if (operands.count > 1)
        return usage_error(usage, "give one session; --label and --all pick several");
    if (which->all && (word || selector_narrows(which)))
        return usage_error(
            usage, "--all goes without a name, a pid, a unit or a label, a cgroup or a container");
    if (!word && !which->all && !selector_narrows(which))
        return usage_error(usage,
                           "give a session's name, a pid, --unit NAME, --label K=V or --all");

    if (word && parse_number(word, 1, INT32_MAX, &pid, &error) >= 0)
        which->pid = (pid_t)pid;
    else if (word && option_text(word, &which->session, &error) < 0)
        return fail(&error);
    return EXIT_SUCCESS;
}

static int finish_batch(const Settings *settings, const Schema *schema, const BatchReply *reply) {
    if (settings->remote.json)
        print_json(schema, reply);
    if (reply->recordings.count + reply->sessions.count + reply->failures.count == 0)
        print_note("there are no sessions%s", settings->request.skip_saved ? " left to save" : "");
    ARRAY_FOREACH(failure, &reply->failures)
        print_note("%s: %s", failure->session, failure->message);
    return reply->failures.count > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int run_batch(const Usage *usage, bool stops, int argc, char **argv) {
    const Schema *reply_schema = stops ? &stop_reply_schema : &snapshot_reply_schema;
    Settings settings = {0};
    Operands operands = options_parse(usage, argc, argv, &settings);
    _cleanup_(stop_request_clear) BatchRequest request = settings.request;
    _cleanup_(stop_reply_clear) BatchReply reply = {0};
    Error error;

    int status = select_by_operand(usage, operands, &request.which);
    if (status != EXIT_SUCCESS)
        return status;
    if (remote_call(&settings.remote, stops ? "Stop" : "Snapshot",
                    stops ? &stop_request_schema : &snapshot_request_schema, &request, reply_schema,
                    &reply, &error) < 0)
        return fail(&error);

    if (!stops || request.snapshot)
        print_incident_notes(&reply.recordings);
    ARRAY_FOREACH(recording, &reply.recordings)
        if (!settings.remote.json)
            puts(recording->path);
    return finish_batch(&settings, reply_schema, &reply);
}

int command_snapshot(int argc, char **argv) {
    return run_batch(&snapshot_usage, false, argc, argv);
}

int command_stop(int argc, char **argv) {
    return run_batch(&stop_usage, true, argc, argv);
}

int command_arm(int argc, char **argv) {
    Settings settings = {0};
    Operands operands = options_parse(&arm_usage, argc, argv, &settings);
    _cleanup_(arm_request_clear) BatchRequest request = settings.request;
    _cleanup_(stop_reply_clear) BatchReply reply = {0};
    Error error;

    int status = select_by_operand(&arm_usage, operands, &request.which);
    if (status != EXIT_SUCCESS)
        return status;
    if (function_specs_are_empty(&request.functions))
        return usage_error(&arm_usage, "give --on-call or --on-slow, or --on-stall");
    if (remote_call(&settings.remote, "Arm", &arm_request_schema, &request, &arm_reply_schema,
                    &reply, &error) < 0)
        return fail(&error);

    ARRAY_FOREACH(note, &reply.notes)
        print_note("%s", *note);
    ARRAY_FOREACH(name, &reply.sessions)
        if (!settings.remote.json)
            puts(*name);
    return finish_batch(&settings, &arm_reply_schema, &reply);
}

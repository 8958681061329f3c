/* ptctl list, recordings and watch, which show what the daemon has. */
#include <inttypes.h>

#include "client/ptctl/sources.h"
#include "client/ptctl/table.h"
#include "client/trace/wall-clock.h"
#include "common/quantity.h"
#include "common/text.h"
#include "proto/manifest.h"

static void print_sessions(const ListReply *reply) {
    _cleanup_(table_clear) Table table = table_with((const char *[]){
        "NAME", "PID", "PROCESS", "STATE", "ENGINES", "THREADS", "SNAPSHOTS", "LABELS",
        "SUPPRESSED", "TRIGGERS", "UNIT", "MEMORY", "HISTORY", "LOST", NULL});

    ARRAY_FOREACH(session, &reply->sessions) {
        _cleanup_(strings_clear) Strings labels = {0}, triggers = {0};

        ARRAY_FOREACH(label, &session->labels)
            strings_add(&labels, "%s=%s", label->key, label->value);
        ARRAY_FOREACH(trigger, &session->trigger_states)
            if (trigger->state == TRIGGER_ARMED)
                strings_add(&triggers, "%s", trigger->trigger);
            else
                strings_add(&triggers, "%s (%s)", trigger->trigger,
                            trigger_state_names[trigger->state]);
        table_add(&table, "%s", session->name);
        table_add(&table, "%d", session->pid);
        table_add(&table, "%s", session->process);
        table_add(&table, "%s", session_state_names[session->state]);
        table_add_list(&table, &session->engines);
        table_add(&table, "%" PRIu32, session->threads);
        table_add(&table, "%" PRIu32, session->snapshots);
        table_add_list(&table, &labels);
        table_add(&table, "%" PRIu64, session->suppressed);
        table_add_list(&table, &triggers);
        table_add(&table, "%s", session->unit ?: "");
        table_add(&table, "%s",
                  session->memory_bytes ? format_size(session->memory_bytes).text : "");
        table_add(&table, "%s",
                  session->history_ns ? format_duration(session->history_ns).text : "");
        table_add(&table, "%" PRIu64, session->lost_events);
    }
    table_print(&table);

    /* After the table, whose columns scripts may read. */
    fflush(stdout);
    ARRAY_FOREACH(session, &reply->sessions)
        ARRAY_FOREACH(trigger, &session->trigger_states)
            if (trigger->reason)
                print_note("%s: %s is %s: %s", session->name, trigger->trigger,
                           trigger_state_names[trigger->state], trigger->reason);
}

int command_list(int argc, char **argv) {
    static const Usage usage = {
        .command = "ptctl list",
        .summary = "Show your sessions; to root, everyone's.",
        .example = "ptctl list --json",
        .options = {remote_options},
    };
    Remote remote = remote_parse(&usage, argc, argv);
    _cleanup_(list_reply_clear) ListReply reply = {0};
    Error error;

    if (remote_call(&remote, "List", &empty_schema, NULL, &list_reply_schema, &reply, &error) < 0)
        return fail(&error);
    if (remote.json)
        print_json(&list_reply_schema, &reply);
    else if (reply.sessions.count == 0)
        print_note("there are no sessions; 'ptctl attach PID' starts one");
    else
        print_sessions(&reply);
    return EXIT_SUCCESS;
}

/* A script that reads the plain table gets the columns that it has always had. */
static void print_recordings(const RecordingsReply *reply, bool with_incident) {
    _cleanup_(table_clear) Table table = table_with(
        (const char *[]){"TIME", "SESSION", "ENGINES", "COVERS", "SIZE", "REASON",
                         with_incident ? "INCIDENT" : "PATH", with_incident ? "PATH" : NULL, NULL});

    ARRAY_FOREACH(recording, &reply->recordings) {
        table_add(&table, "%s", recording->time);
        table_add(&table, "%s", recording->session);
        table_add_list(&table, &recording->engines);
        table_add(&table, "%s",
                  recording->covered_ns ? format_duration(recording->covered_ns).text : "");
        table_add(&table, "%s", format_size(recording->size_bytes).text);
        table_add(&table, "%s", recording->reason);
        if (with_incident)
            table_add(&table, "%s", recording->incident ?: "");
        table_add(&table, "%s", recording->path);
    }
    table_print(&table);
}

typedef struct RecordingsSettings {
    Remote remote; /* First, for remote_options. */
    RecordingsRequest which;
} RecordingsSettings;

static void recordings_settings_clear(RecordingsSettings *settings) {
    schema_clear(&recordings_request_schema, &settings->which);
}

static int option_since(const char *value, void *member, Error *error) {
    uint64_t now_ns = clock_ns(CLOCK_REALTIME), ago_ns;
    _cleanup_free_ char *copy = strdup(value);
    WallTime time;

    if (!copy)
        return error_oom(error);

    char *text = text_trim(copy), *ago = strstr(text, " ago");
    const char *rest = wall_time_scan(text, &time);
    if (ago && streq(ago, " ago"))
        *ago = '\0';

    /* A time of day is the one within the last 24 hours. */
    if (rest && !*rest)
        *(uint64_t *)member = wall_time_resolve(time, now_ns - NS_PER_DAY / 2);
    else if (parse_duration(text + (*text == '-'), &ago_ns, error) >= 0)
        *(uint64_t *)member = now_ns - MIN(now_ns, ago_ns);
    else
        return error_set(
            error, -EINVAL,
            "'%s' is not a time such as 15min (ago), 14:54 (in UTC) or 2026-12-25T15:54:23+01:00",
            value);
    return 0;
}

static int option_incident(const char *value, void *member, Error *error) {
    if (!is_incident_id(value))
        return error_set(error, -EINVAL,
                         "'%s' is not an incident's ID, which has %d hexadecimal digits", value,
                         INCIDENT_ID_DIGITS);
    return option_text(value, member, error);
}

static const Option recordings_options[] = {
    {"session", "NAME", "Only those of this session or group", option_text,
     offsetof(RecordingsSettings, which.session), .choices = session_choices},
    {"label", "K=V", "Only those with this label; may be repeated", option_label,
     offsetof(RecordingsSettings, which.labels)},
    {"since", "TIME", "Only those since 15min ago, 14:54 (UTC) or 2026-12-25T14:54Z", option_since,
     offsetof(RecordingsSettings, which.since_ns)},
    {"incident", "ID", "Only those of this incident", option_incident,
     offsetof(RecordingsSettings, which.incident)},
    {0},
};

int command_recordings(int argc, char **argv) {
    static const Usage usage = {
        .command = "ptctl recordings",
        .summary = "Show your stored recordings, oldest first; to root, everyone's.",
        .example = "ptctl recordings --since 1h --json | jq -r '.recordings[-1].path'",
        .options = {recordings_options, remote_options},
    };
    _cleanup_(recordings_settings_clear) RecordingsSettings settings = {0};
    _cleanup_(recordings_reply_clear) RecordingsReply reply = {0};
    Operands operands = options_parse(&usage, argc, argv, &settings);
    const RecordingsRequest *which = &settings.which;
    bool is_filtered =
        which->session || which->labels.count > 0 || which->since_ns || which->incident;
    Error error;

    if (operands.count > 0)
        return usage_error(&usage, "unexpected argument '%s'", operands.items[0]);

    /* An older daemon takes no parameters here. */
    if (remote_call(&settings.remote, "Recordings",
                    is_filtered ? &recordings_request_schema : &empty_schema, which,
                    &recordings_reply_schema, &reply, &error) < 0)
        return fail(&error);
    if (settings.remote.json)
        print_json(&recordings_reply_schema, &reply);
    else if (reply.recordings.count > 0)
        print_recordings(&reply, is_filtered || isatty(STDOUT_FILENO));
    else
        print_note(is_filtered ? "no recording matches"
                               : "there are no recordings; 'ptctl snapshot' makes one");
    return EXIT_SUCCESS;
}

static void print_event(const WatchReply *event, const Client *client) {
    if (event->event == WATCH_WATCHING)
        print_note("watching %s", client->path);
    else if (event->event == WATCH_RECORDING && event->recording.path)
        puts(event->recording.path);
    else if (event->session.name && event->message)
        print_note("%s: %s", event->session.name, event->message);
}

int command_watch(int argc, char **argv) {
    static const Usage usage = {
        .command = "ptctl watch",
        .summary =
            "Print each recording's directory as it lands, until interrupted. Sessions that\n"
            "begin, exit or end are told on stderr. With --json, each event is one line.",
        .example = "ptctl watch | while read -r recording; do ptctl report \"$recording\"; done",
        .options = {remote_options},
    };
    Remote remote = remote_parse(&usage, argc, argv);
    _cleanup_(client_close) Client client = CLIENT_NONE;
    Error error;

    if (client_connect(remote.socket, &client, &error) < 0 ||
        client_send(&client, "Watch", &empty_schema, NULL, true, &error) < 0)
        return fail(&error);

    do {
        _cleanup_(watch_reply_clear) WatchReply event = {0};

        if (client_receive(&client, &watch_reply_schema, &event, &error) < 0)
            return fail(&error);
        if (remote.json)
            print_json(&watch_reply_schema, &event);
        else
            print_event(&event, &client);
    } while (fflush(stdout) == 0);
    return EXIT_SUCCESS; /* main() tells of the failed write. */
}

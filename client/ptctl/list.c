/* ptctl list, recordings and watch, which show what the daemon has. */
#include <inttypes.h>

#include "client/ptctl/remote.h"
#include "client/ptctl/table.h"
#include "common/quantity.h"
#include "common/text.h"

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

static void print_recordings(const RecordingsReply *reply) {
    _cleanup_(table_clear) Table table = table_with(
        (const char *[]){"TIME", "SESSION", "ENGINES", "COVERS", "SIZE", "REASON", "PATH", NULL});

    ARRAY_FOREACH(recording, &reply->recordings) {
        table_add(&table, "%s", recording->time);
        table_add(&table, "%s", recording->session);
        table_add_list(&table, &recording->engines);
        table_add(&table, "%s",
                  recording->covered_ns ? format_duration(recording->covered_ns).text : "");
        table_add(&table, "%s", format_size(recording->size_bytes).text);
        table_add(&table, "%s", recording->reason);
        table_add(&table, "%s", recording->path);
    }
    table_print(&table);
}

int command_recordings(int argc, char **argv) {
    static const Usage usage = {
        .command = "ptctl recordings",
        .summary = "Show your stored recordings, oldest first; to root, everyone's.",
        .example = "ptctl recordings --json | jq -r '.recordings[-1].path'",
        .options = {remote_options},
    };
    Remote remote = remote_parse(&usage, argc, argv);
    _cleanup_(recordings_reply_clear) RecordingsReply reply = {0};
    Error error;

    if (remote_call(&remote, "Recordings", &empty_schema, NULL, &recordings_reply_schema, &reply,
                    &error) < 0)
        return fail(&error);
    if (remote.json)
        print_json(&recordings_reply_schema, &reply);
    else if (reply.recordings.count == 0)
        print_note("there are no recordings; 'ptctl snapshot' makes one");
    else
        print_recordings(&reply);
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

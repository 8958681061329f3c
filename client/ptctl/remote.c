#include "client/ptctl/remote.h"

#include "client/source/source.h"
#include "common/quantity.h"
#include "common/text.h"

const Option remote_options[] = {
    {"socket", "PATH", "The daemon's socket (default: $PTTRACE_SOCKET, yours, the system's)",
     option_string, offsetof(Remote, socket)},
    {"json", NULL, "Print JSON", option_flag, offsetof(Remote, json)},
    {0},
};

Remote remote_parse(const Usage *usage, int argc, char **argv) {
    Remote remote = {0};
    Operands operands = options_parse(usage, argc, argv, &remote);

    if (operands.count > 0)
        exit(usage_error(usage, "unexpected argument '%s'", operands.items[0]));
    return remote;
}

int remote_call(const Remote *remote, const char *method, const Schema *request_schema,
                const void *request, const Schema *reply_schema, void *ret, Error *error) {
    _cleanup_(client_close) Client client = CLIENT_NONE;

    int r = client_connect(remote->socket, &client, error);
    return r < 0 ? r
                 : client_call(&client, method, request_schema, request, reply_schema, ret, error);
}

static const SessionInfo *session_at(size_t index) {
    static ListReply reply;
    static bool asked;

    if (!TAKE(asked, true))
        remote_call(&(Remote){0}, "List", &empty_schema, NULL, &list_reply_schema, &reply,
                    &(Error){0});
    return index < reply.sessions.count ? &reply.sessions.items[index] : NULL;
}

const char *session_choices(size_t index) {
    return session_at(index) ? session_at(index)->name : NULL;
}

const char *unit_choices(size_t index) {
    return session_at(index) ? session_at(index)->unit ?: "" : NULL;
}

const char *recording_choices(size_t index) {
    static RecordingsReply reply;
    static bool asked;

    if (index == 0)
        return SOURCE_LATEST;
    if (!TAKE(asked, true))
        remote_call(&(Remote){0}, "Recordings", &empty_schema, NULL, &recordings_reply_schema,
                    &reply, &(Error){0});
    return index <= reply.recordings.count ? reply.recordings.items[index - 1].path : NULL;
}

const char *recording_name_choices(size_t index) {
    return recording_choices(index) ? path_basename(recording_choices(index)) : NULL;
}

void print_json(const Schema *schema, const void *value) {
    if (json_print(schema_write(schema, value)) < 0)
        puts("null");
}

/* The daemon decodes nothing, so for some kinds of ring it cannot tell how far back they reach. */
static uint64_t measure_coverage(const char *path) {
    _cleanup_(trace_freep) Trace *trace = NULL;
    Error ignored;

    if (source_open(path, &(DecodeOptions){0}, &trace, &ignored) < 0)
        return 0;
    return trace_wrapped_coverage_ns(trace, NULL);
}

static void print_coverage(const RecordingInfo *recording) {
    uint64_t covered_ns = recording->covered_ns ?: measure_coverage(recording->path);

    if (covered_ns > 0)
        print_note("%s: the snapshot covers the last %s", recording->session,
                   format_duration(covered_ns).text);
    else
        print_note("%s: the snapshot covers a full ring, whose packets tell no time",
                   recording->session);
}

static bool have_same(const char *a, const char *b) {
    return a && b && streq(a, b);
}

static bool is_in_incident(const RecordingInfo *recording, const RecordingInfo *newest) {
    return recording == newest || have_same(recording->incident, newest->incident);
}

static void print_notes(const RecordingInfo *recording, Strings *told) {
    ARRAY_FOREACH(note, &recording->notes) {
        if (recording->group && strings_contain(told, *note))
            continue;
        print_note("%s: %s", recording->session, *note);
        strings_add(told, "%s", *note);
    }
}

void print_incident_notes(const RecordingInfos *recordings) {
    _cleanup_(strings_clear) Strings told = {0};
    const RecordingInfo *newest = recordings->items;
    size_t count = 0;

    ARRAY_FOREACH(recording, recordings)
        newest = strcmp(newest->time, recording->time) > 0 ? newest : recording;
    ARRAY_FOREACH(recording, recordings) {
        if (!is_in_incident(recording, newest))
            continue;
        if (!ARRAY_FIND(other, recordings,
                        is_in_incident(other, newest) &&
                            have_same(other->group, recording->group) &&
                            (other->covered_ns > recording->covered_ns ||
                             (other->covered_ns == recording->covered_ns && other < recording))))
            print_coverage(recording);
        print_notes(recording, &told);
        count++;
    }
    if (count > 1)
        print_note("'ptctl report %s' reads these %zu recordings as one", newest->incident, count);
}

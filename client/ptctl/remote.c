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

void print_json(const Schema *schema, const void *value) {
    _cleanup_json_ json_object *json = schema_write(schema, value);

    puts(json_to_line(json) ?: "null");
}

/* The daemon decodes nothing, so for some kinds of ring it cannot tell how far back they reach. */
static uint64_t measure_coverage(const char *path) {
    _cleanup_(trace_freep) Trace *trace = NULL;
    Error ignored;

    if (source_open(path, &(DecodeOptions){0}, &trace, &ignored) < 0)
        return 0;
    return trace_wrapped_coverage_ns(trace);
}

void print_recording_notes(const RecordingInfo *recording) {
    uint64_t covered_ns = recording->covered_ns ?: measure_coverage(recording->path);

    if (covered_ns > 0)
        print_note("%s: the snapshot covers the last %s", recording->session,
                   format_duration(covered_ns).text);
    else
        print_note("%s: the snapshot covers a full ring, whose packets tell no time",
                   recording->session);
    ARRAY_FOREACH(note, &recording->notes)
        print_note("%s: %s", recording->session, *note);
}

/* ptctl rm: has the daemon delete recordings, as only it may write to its store. */
#include "client/ptctl/reading.h"
#include "common/text.h"

static const Usage usage = {
    .command = "ptctl rm",
    .operands = "RECORDING...",
    .summary = "Delete recordings from the daemon's store, and print their directories.\n"
               "Give each one's path, the last part of that, or 'latest'.",
    .example = "ptctl rm 20261225T043257.317Z-nginx-4242",
    .options = {remote_options},
    .choices = recording_name_choices,
};

typedef struct Removed {
    Strings paths;
} Removed;

static const Schema removed_schema = SCHEMA(Removed, STRINGS_FIELD(Removed, paths, "removed"));

/* The daemon follows no path, so links, dots and a last slash are resolved here. */
static int remove_one(Client *client, const char *word, Removed *removed, Error *error) {
    _cleanup_(remove_request_clear) RemoveRequest request = {realpath(word, NULL)};
    _cleanup_(remove_reply_clear) RemoveReply reply = {0};
    int r = 0;

    /* A name goes to the daemon as it is, so that one too damaged to be listed can be removed. */
    if (!request.recording && strcasecmp(word, SOURCE_LATEST) == 0)
        r = source_resolve(client->path, word, &request.recording, error);
    else if (!request.recording && text_assign(&request.recording, word) < 0)
        r = error_oom(error);
    if (r < 0)
        return r;

    r = client_call(client, "Remove", &remove_request_schema, &request, &remove_reply_schema,
                    &reply, error);
    return r >= 0 && strings_add(&removed->paths, "%s", reply.path) < 0 ? error_oom(error) : r;
}

int command_rm(int argc, char **argv) {
    _cleanup_(client_close) Client client = CLIENT_NONE;
    Remote remote = {0};
    Operands operands = options_parse(&usage, argc, argv, &remote);
    Removed removed = {0};
    int status = EXIT_SUCCESS;
    Error error;

    if (operands.count == 0)
        return usage_error(&usage, "no recording given");
    if (client_connect(remote.socket, &client, &error) < 0)
        return fail(&error);

    for (size_t i = 0; i < operands.count; i++)
        if (remove_one(&client, operands.items[i], &removed, &error) < 0)
            status = fail(&error);
    if (remote.json)
        print_json(&removed_schema, &removed);
    else
        ARRAY_FOREACH(path, &removed.paths)
            puts(*path);
    strings_clear(&removed.paths);
    return status;
}

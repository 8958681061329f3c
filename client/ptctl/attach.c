/* ptctl attach: starts recording running processes. */
#include "client/ptctl/attach-options.h"
#include "common/quantity.h"
#include "common/text.h"

static const Option group_options[] = {
    {"unit", "NAME", "Instead of pids: all of a systemd unit's processes, now and later",
     option_text, offsetof(AttachSettings, request.unit), .choices = unit_choices},
    {"cgroup", "PATH", "Likewise, those in a cgroup and below it", option_text,
     offsetof(AttachSettings, request.cgroup)},
    {"container", "ID", "Likewise, a container's, by its ID or the start of that", option_text,
     offsetof(AttachSettings, request.container)},
    {0},
};

static const Usage usage = {
    .command = "ptctl attach",
    .operands = "PID...",
    .summary =
        "Start recording every thread of each process, and print the session's or the group's name.",
    .example = "ptctl attach --label app=web --buffer 16M \"$(pidof nginx)\"",
    .options = {attach_options, group_options, remote_options},
    .bases = {offsetof(AttachSettings, request)},
};

typedef ARRAY(pid_t) Pids;

/* A word may hold several, as "$(pidof nginx)" and pgrep -d, give them. */
static int parse_pids(char *word, Pids *pids, Error *error) {
    size_t before = pids->count;
    uint64_t pid;

    for (char *rest, *item = strtok_r(word, ", \n", &rest); item;
         item = strtok_r(NULL, ", \n", &rest)) {
        if (parse_number(item, 1, INT32_MAX, &pid, error) < 0)
            return error_set(error, -EINVAL, "'%s' is not a pid; 'pidof NAME' finds one", item);
        if (ARRAY_PUSH(pids, (pid_t)pid) < 0)
            return error_oom(error);
    }
    return pids->count > before ? 0 : error_set(error, -EINVAL, "an empty word is not a pid");
}

int attach_and_tell(Client *client, const AttachRequest *request, AttachReply *ret, Strings *told,
                    Error *error) {
    int r = client_call(client, "Attach", &attach_request_schema, request, &attach_reply_schema,
                        ret, error);
    if (r < 0)
        return r;

    ARRAY_FOREACH(note, &ret->notes)
        if (!strings_contain(told, *note)) {
            print_note("%s: %s", ret->session.group ?: ret->session.name, *note);
            strings_add(told, "%s", *note);
        }
    return 0;
}

/* For a unit, a cgroup or a container, there is one request, whose pid is 0. */
static int attach_all(AttachSettings *settings, const Pids *pids) {
    _cleanup_(client_close) Client client = CLIENT_NONE;
    _cleanup_(list_reply_clear) ListReply attached = {0};
    _cleanup_(strings_clear) Strings told = {0};
    int status = EXIT_SUCCESS;
    Error error;

    if (client_connect(settings->remote.socket, &client, &error) < 0)
        return fail(&error);

    ARRAY_FOREACH(pid, pids) {
        _cleanup_(attach_reply_clear) AttachReply reply = {0};

        settings->request.pid = *pid;
        if (attach_and_tell(&client, &settings->request, &reply, &told, &error) < 0)
            status = fail(&error);
        else if (!settings->remote.json)
            puts(reply.session.group ?: reply.session.name);
        else if (reply.session.group)
            ARRAY_FOREACH(session, &reply.sessions)
                (void)ARRAY_PUSH(&attached.sessions, TAKE_STRUCT(*session));
        else
            (void)ARRAY_PUSH(&attached.sessions, TAKE_STRUCT(reply.session));
    }
    if (attached.sessions.count > 0)
        print_json(&list_reply_schema, &attached);
    return status;
}

int command_attach(int argc, char **argv) {
    _cleanup_(attach_settings_clear) AttachSettings settings = {0};
    _cleanup_(array_clear) Pids pids = {0};
    Operands operands = options_parse(&usage, argc, argv, &settings);
    Error error;

    for (size_t i = 0; i < operands.count; i++)
        if (parse_pids(operands.items[i], &pids, &error) < 0)
            return usage_error(&usage, "%s", error.text);

    const AttachRequest *request = &settings.request;
    const char *option = request->unit ? "--unit" : request->cgroup ? "--cgroup" : "--container";
    if (!!request->unit + !!request->cgroup + !!request->container > 1)
        return usage_error(&usage, "give just one of --unit, --cgroup and --container");
    if (attach_request_is_for_group(request))
        return pids.count > 0 ? usage_error(&usage, "%s goes without a pid", option)
                              : attach_all(&settings, &(Pids){&(pid_t){0}, 1});
    if (pids.count == 0)
        return usage_error(&usage, "no pid given");
    if (pids.count > 1 && settings.request.name)
        return usage_error(&usage, "--name names one session; give several a --label instead");
    return attach_all(&settings, &pids);
}

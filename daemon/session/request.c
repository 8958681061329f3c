#include "daemon/session/request.h"

#include <ctype.h>
#include <strings.h>
#include <utlist.h>

#include "common/text.h"
#include "proto/trigger-spec.h"

enum { MAX_NAME_BYTES = 64, MAX_LABELS = 64 };

/* Names become parts of paths, and are typed where a pid or an option could stand. */
static bool fits_in_name(char c, bool first) {
    return (isascii(c) && isalnum(c)) || c == '_' || (!first && c && strchr(".-@+:", c));
}

void request_mend_name(char *text) {
    for (char *c = text; *c; c++)
        if (!fits_in_name(*c, c == text))
            *c = '_';
}

static int check_name(const char *name, Error *error) {
    size_t length = 0;

    while (fits_in_name(name[length], length == 0))
        length++;
    if (length == 0 || name[length] || length > MAX_NAME_BYTES)
        return error_set(
            error, -EINVAL,
            "'%.80s' cannot name a session: use up to %d letters, digits and _ . - @ + "
            ":, starting with a letter or a digit",
            name, MAX_NAME_BYTES);
    if (strspn(name, "0123456789") == length)
        return error_set(error, -EINVAL, "'%s' cannot name a session: a number stands for a pid",
                         name);
    return 0;
}

static int choose_engines(const Strings *names, EngineChoice *choice, Error *error) {
    if (names->count == 1 && strcasecmp(names->items[0], "auto") == 0)
        return 0;

    ARRAY_FOREACH(name, names) {
        const EngineType *type;

        if (engine_type_find(*name, &type, error) < 0)
            return -EINVAL;

        bool repeated = false;
        for (size_t i = 0; i < choice->count; i++)
            repeated |= choice->types[i] == type;
        if (!repeated)
            choice->types[choice->count++] = type;
    }
    return 0;
}

int request_check(const AttachRequest *request, EngineChoice *ret, Error *error) {
    int r = request->name ? check_name(request->name, error) : 0;

    if (r >= 0)
        r = ring_check_size(request->sideband_buffer_bytes, error);
    for (const EngineType *const *type = engine_types; r >= 0 && *type; type++)
        r = ring_check_size(engine_requested_buffer(*type, request), error);
    if (r >= 0)
        r = history_check_request(request, error);
    if (r >= 0)
        r = function_specs_check(&request->functions, error);
    if (r >= 0 && request->overhead > HUNDRED_PERCENT)
        return error_set(error, -EINVAL, "the overhead can be at most 100%%");
    if (r >= 0 && request->labels.count > MAX_LABELS)
        return error_set(error, -EINVAL, "a session can have at most %d labels", MAX_LABELS);
    return r < 0 ? r : choose_engines(&request->engines, ret, error);
}

bool request_name_is_taken(const Sessions *sessions, uid_t owner, const char *name) {
    const Session *session;

    DL_FOREACH(sessions->list, session)
        if (session->tracee.owner.uid == owner && streq(session->tracee.request.name, name))
            return true;
    return false;
}

int request_check_name_is_free(const Sessions *sessions, uid_t owner, const char *name,
                               Error *error) {
    if (request_name_is_taken(sessions, owner, name))
        return error_set(error, -EEXIST, "you already have a session named %s; stop it first",
                         name);
    return 0;
}

/* "nginx-4242". The pid may have been another's, whose session is in its grace period. */
static char *default_name(const Sessions *sessions, uid_t owner, const Target *target) {
    TaskName process = {""};

    target_read_name(target, target->pid, &process);
    request_mend_name(process.text);

    const char *stem = *process.text ? process.text : "process";
    char *name = text_format("%s-%d", stem, target->pid);
    for (unsigned number = 2; name && request_name_is_taken(sessions, owner, name); number++) {
        free(name);
        name = text_format("%s-%d.%u", stem, target->pid, number);
    }
    return name;
}

int request_claim_name(AttachRequest *request, const Sessions *sessions, uid_t owner,
                       const Target *target, Error *error) {
    const Session *session;

    DL_FOREACH(sessions->list, session)
        if (session->tracee.owner.uid == owner && session->tracee.target.pid == target->pid &&
            !target_has_exited(&session->tracee.target) && target->pidfd >= 0)
            return error_set(error, -EALREADY,
                             "process %d is already being recorded, as session %s; stop that first",
                             target->pid, session->tracee.request.name);

    DL_FOREACH(sessions->list, session)
        if (request->name && session->tracee.owner.uid == owner &&
            session_is_in_group(session, request->name))
            return error_set(error, -EEXIST, "the name %s already stands for %s", request->name,
                             session->tracee.request.unit ?: "a group");
    if (request->name)
        return request_check_name_is_free(sessions, owner, request->name, error);

    request->name = default_name(sessions, owner, target);
    return request->name ? 0 : error_oom(error);
}

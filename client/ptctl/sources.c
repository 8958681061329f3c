#include "client/ptctl/sources.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "common/text.h"

enum { MAX_SOURCE_LISTS = 2 }; /* The two sides of a diff. */

static bool is_file(const char *word) {
    struct stat status;

    return lstat(word, &status) == 0;
}

static bool is_latest(const char *word) {
    return strcasecmp(word, SOURCE_LATEST) == 0;
}

static bool names_recording(const char *word) {
    return (is_latest(word) || fnmatch("[0-9]*T[0-9]*Z-*", word, FNM_PATHNAME) == 0) &&
           !is_file(word);
}

bool is_incident_id(const char *word) {
    return strlen(word) == INCIDENT_ID_DIGITS &&
           strspn(word, "0123456789abcdef") == INCIDENT_ID_DIGITS;
}

static bool names_incident(const char *word) {
    return (strcasecmp(word, SOURCE_LATEST_INCIDENT) == 0 || is_incident_id(word)) &&
           !is_file(word);
}

/* An older daemon can only list them all, so the caller must pick from the reply. */
static int look_up(const char *socket, const char *word, const RecordingsRequest *which,
                   RecordingsReply *reply, Error *error) {
    int r = remote_call(&(Remote){socket}, "Recordings", &recordings_request_schema, which,
                        &recordings_reply_schema, reply, error);
    if (r == -EREMOTEIO)
        r = remote_call(&(Remote){socket}, "Recordings", &empty_schema, NULL,
                        &recordings_reply_schema, reply, error);
    return r < 0 ? error_set(error, r, "cannot look up '%s': %s", word, error->text) : 0;
}

/* Gives one of `reply`. `name` is NULL for the latest. */
static int find_recording(const char *socket, const char *word, const char *name,
                          RecordingsReply *reply, const RecordingInfo **ret, Error *error) {
    int r = look_up(socket, word, &(RecordingsRequest){(char *)name, .latest = true}, reply, error);
    if (r < 0)
        return r;

    for (size_t i = reply->recordings.count; i-- > 0;)
        if (!name || streq(path_basename(reply->recordings.items[i].path), name)) {
            *ret = &reply->recordings.items[i];
            return 0;
        }
    if (!name)
        return error_set(error, -ENOENT, "there are no recordings; 'ptctl snapshot' makes one");
    return error_set(error, -ENOENT, "there is no recording '%s'; 'ptctl recordings' lists them",
                     name);
}

int source_resolve(const char *socket, const char *word, char **ret, Error *error) {
    _cleanup_(recordings_reply_clear) RecordingsReply reply = {0};
    const RecordingInfo *found = NULL;

    if (!names_recording(word))
        return text_assign(ret, word) < 0 ? error_oom(error) : 0;

    int r = find_recording(socket, word, is_latest(word) ? NULL : word, &reply, &found, error);
    if (r < 0)
        return r;
    if (is_latest(word) && found->incident && found->incident_size > 1)
        print_note("'latest' (%s) is one of %" PRIu32 " recordings of an incident; "
                   "'ptctl report %s' reads them all",
                   found->session, found->incident_size, found->incident);
    return text_assign(ret, found->path) < 0 ? error_oom(error) : 0;
}

static int add_incident(Sources *sources, const char *id, Error *error) {
    _cleanup_(recordings_reply_clear) RecordingsReply reply = {0};
    uint32_t found = 0, size = 0;

    int r = look_up(NULL, id, &(RecordingsRequest){.incident = (char *)id}, &reply, error);
    if (r < 0)
        return r;

    ARRAY_FOREACH(recording, &reply.recordings) {
        if (!recording->incident || !streq(recording->incident, id))
            continue;
        if (strings_add(&sources->paths, "%s", recording->path) < 0)
            return error_oom(error);
        found++;
        size = MAX(size, recording->incident_size);
    }
    if (found == 0)
        return error_set(error, -ENOENT, "there is no incident %s; 'ptctl recordings' lists them",
                         id);
    if (found < size)
        print_note("incident %s: only %" PRIu32 " of its %" PRIu32 " recordings are there; "
                   "the others failed, were removed or are not yours",
                   id, found, size);
    if (!sources->name && !(sources->name = text_format("incident-%s", id)))
        return error_oom(error);
    return 0;
}

static int add_path(Sources *sources, const char *path, Error *error) {
    if (strings_add(&sources->paths, "%s", path) < 0 ||
        (!sources->name && text_assign(&sources->name, path) < 0))
        return error_oom(error);
    return 0;
}

/* A recording from before there were incidents is one by itself. */
static int add_latest_incident(Sources *sources, Error *error) {
    _cleanup_(recordings_reply_clear) RecordingsReply reply = {0};
    const RecordingInfo *latest = NULL;

    int r = find_recording(NULL, SOURCE_LATEST_INCIDENT, NULL, &reply, &latest, error);
    if (r < 0)
        return r;
    return latest->incident ? add_incident(sources, latest->incident, error)
                            : add_path(sources, latest->path, error);
}

static int add_word(Sources *sources, const char *word, Error *error) {
    _cleanup_free_ char *path = NULL;

    if (names_incident(word))
        return is_incident_id(word) ? add_incident(sources, word, error)
                                    : add_latest_incident(sources, error);

    int r = source_resolve(NULL, word, &path, error);
    return r < 0 ? r : add_path(sources, path, error);
}

const Sources *source_operands(const Usage *usage, Operands operands) {
    static Sources made[MAX_SOURCE_LISTS];
    static size_t count;
    Sources *sources = &made[count++];
    Error error;

    if (operands.count == 0)
        exit(usage_error(usage, "name a recording; 'ptctl recordings' lists them"));
    for (size_t i = 0; i < operands.count; i++)
        if (add_word(sources, operands.items[i], &error) < 0)
            exit(fail(&error));
    return sources;
}

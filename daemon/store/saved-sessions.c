#include "daemon/store/saved-sessions.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "common/io.h"
#include "common/text.h"
#include "daemon/base/log.h"

#define SAVED_DIRECTORY ".sessions"
#define ENTRY_MAX_BYTES (16 * MIB)

struct SavedSessions {
    const Store *store;
    char *boot;
    EarlierSessions earlier;
};

// clang-format off
static const Schema entry_schema = SCHEMA(SavedSession,
    FIELD(SavedSession, boot, "boot"),
    OBJECT_FIELD(SavedSession, owner, "owner", credentials_schema),
    OBJECT_FIELD(SavedSession, request, "request", attach_request_schema),
    FIELD(SavedSession, grouped, "grouped", .optional = true),
    FIELD(SavedSession, process_start, "processStart", .optional = true),
    FIELD(SavedSession, since_ns, "sinceNs"));
// clang-format on

DEFINE_CLEANUP(SavedSessions *, saved_sessions_free)

static int read_entry(int dir_fd, const char *name, SavedSession *ret, Error *error) {
    _cleanup_json_ json_object *json = NULL;
    _cleanup_free_ char *text = NULL;

    int r = read_text_at(dir_fd, name, ENTRY_MAX_BYTES, &text);
    if (r < 0)
        return error_set_errno(error, r, "cannot read it");

    r = json_parse_object((Bytes){(const uint8_t *)text, strlen(text)}, &json, error);
    return r < 0 ? r : schema_read(&entry_schema, json, UNKNOWN_KEYS_IGNORED, ret, error);
}

/* A truncated file is dropped: the daemon was killed before it acknowledged that attach. */
static int load_entry(SavedSessions *saved, int dir_fd, const char *name) {
    EarlierSession earlier = {0};
    Error error;

    if (ARRAY_RESERVE(&saved->earlier, 1) < 0)
        return -ENOMEM;
    if (read_entry(dir_fd, name, &earlier.entry, &error) < 0)
        log_about(NULL, LOG_WARNING, "ignoring " SAVED_DIRECTORY "/%s: %s", name, error.text);

    if (!earlier.entry.boot || !streq(earlier.entry.boot, saved->boot)) {
        schema_clear(&entry_schema, &earlier.entry);
        unlinkat(dir_fd, name, 0);
        return 0;
    }
    snprintf(earlier.name.text, sizeof(earlier.name.text), SAVED_DIRECTORY "/%.32s", name);
    return ARRAY_PUSH(&saved->earlier, earlier);
}

static int compare_entries(const void *a, const void *b) {
    return COMPARE(((const EarlierSession *)a)->entry.since_ns,
                   ((const EarlierSession *)b)->entry.since_ns);
}

int saved_sessions_open(const Store *store, SavedSessions **ret, Error *error) {
    _cleanup_(closedirp) DIR *dir = opendir_at(store->fd, SAVED_DIRECTORY);
    _cleanup_(saved_sessions_freep) SavedSessions *saved = calloc(1, sizeof(*saved));
    if (!saved)
        return error_oom(error);

    saved->store = store;
    int r = read_text_at(AT_FDCWD, "/proc/sys/kernel/random/boot_id", KIB, &saved->boot);
    for (const char *name; r >= 0 && dir && (name = dir_next(dir));)
        r = load_entry(saved, dirfd(dir), name);
    if (r < 0)
        return error_set_errno(error, r, "cannot read the sessions of the previous daemon");

    ARRAY_SORT(&saved->earlier, compare_entries);
    *ret = TAKE_PTR(saved);
    return 0;
}

void saved_sessions_free(SavedSessions *saved) {
    if (!saved)
        return;

    ARRAY_FOREACH(earlier, &saved->earlier)
        schema_clear(&entry_schema, &earlier->entry);
    array_clear(&saved->earlier);
    free(saved->boot);
    free(saved);
}

SavedName saved_sessions_new_name(void) {
    static atomic_uint given;
    SavedName name;

    snprintf(name.text, sizeof(name.text), SAVED_DIRECTORY "/%" PRIx64 "-%x",
             clock_ns(RECORDING_CLOCK), atomic_fetch_add(&given, 1));
    return name;
}

int saved_sessions_add(SavedSessions *saved, const SavedName *name, const SavedSession *entry,
                       Error *error) {
    SavedSession whole = *entry;

    whole.boot = saved->boot;
    _cleanup_json_ json_object *json = schema_write(&entry_schema, &whole);
    const char *text = json ? json_to_line(json) : NULL;
    if (!text)
        return error_oom(error);

    (void)store_check(saved->store, error); /* If it fails, so will every snapshot, and say why. */
    mkdirat(saved->store->fd, SAVED_DIRECTORY, 0700);
    _cleanup_close_ int fd =
        openat(saved->store->fd, name->text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int r = fd < 0 ? negative_errno() : write_all(fd, text, strlen(text));
    if (r >= 0)
        return 0;

    saved_sessions_remove(saved, name);
    return error_set_errno(
        error, r, "the session will not outlast the daemon, which cannot write to its store");
}

void saved_sessions_remove(SavedSessions *saved, const SavedName *name) {
    if (*name->text)
        unlinkat(saved->store->fd, name->text, 0);
}

const EarlierSessions *saved_sessions_earlier(const SavedSessions *saved) {
    return &saved->earlier;
}

const SavedSession *saved_sessions_claim(SavedSessions *saved, uid_t owner, pid_t pid,
                                         uint64_t process_start) {
    ARRAY_FOREACH(earlier, &saved->earlier) {
        const SavedSession *entry = &earlier->entry;

        if (entry->request.pid == pid && !entry->request.children && entry->owner.uid == owner &&
            entry->process_start == process_start && !atomic_exchange(&earlier->claimed, true))
            return entry;
    }
    return NULL;
}

void saved_sessions_remove_earlier(SavedSessions *saved) {
    ARRAY_FOREACH(earlier, &saved->earlier)
        saved_sessions_remove(saved, &earlier->name);
}

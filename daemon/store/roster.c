#include "daemon/store/roster.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "common/io.h"
#include "common/text.h"
#include "daemon/log.h"

#define ROSTER_DIRECTORY ".sessions"
#define ENTRY_MAX_BYTES (16 * MIB)

struct Roster {
    int store_fd;
    char *boot;
    EarlierEntries earlier;
};

// clang-format off
static const Schema entry_schema = SCHEMA(RosterEntry,
    FIELD(RosterEntry, boot, "boot"),
    OBJECT_FIELD(RosterEntry, owner, "owner", credentials_schema),
    OBJECT_FIELD(RosterEntry, request, "request", attach_request_schema),
    FIELD(RosterEntry, grouped, "grouped", .optional = true),
    FIELD(RosterEntry, process_start, "processStart", .optional = true),
    FIELD(RosterEntry, since_ns, "sinceNs"));
// clang-format on

DEFINE_CLEANUP(Roster *, roster_free)

static int read_entry(int dir_fd, const char *name, RosterEntry *ret, Error *error) {
    _cleanup_json_ json_object *json = NULL;
    _cleanup_free_ char *text = NULL;

    int r = read_text_at(dir_fd, name, ENTRY_MAX_BYTES, &text);
    if (r < 0)
        return error_set_errno(error, r, "cannot read it");

    r = json_parse_object((Bytes){(const uint8_t *)text, strlen(text)}, &json, error);
    return r < 0 ? r : schema_read(&entry_schema, json, UNKNOWN_KEYS_IGNORED, ret, error);
}

/* A file that is cut short was being written at a kill, for an attach that got no answer. */
static int load_entry(Roster *roster, int dir_fd, const char *name) {
    EarlierEntry earlier = {0};
    Error error;

    if (ARRAY_RESERVE(&roster->earlier, 1) < 0)
        return -ENOMEM;
    if (read_entry(dir_fd, name, &earlier.entry, &error) < 0)
        log_about(NULL, LOG_WARNING, "ignoring " ROSTER_DIRECTORY "/%s: %s", name, error.text);

    if (!earlier.entry.boot || !streq(earlier.entry.boot, roster->boot)) {
        schema_clear(&entry_schema, &earlier.entry);
        unlinkat(dir_fd, name, 0);
        return 0;
    }
    snprintf(earlier.name.text, sizeof(earlier.name.text), ROSTER_DIRECTORY "/%.32s", name);
    return ARRAY_PUSH(&roster->earlier, earlier);
}

static int compare_entries(const void *a, const void *b) {
    return COMPARE(((const EarlierEntry *)a)->entry.since_ns,
                   ((const EarlierEntry *)b)->entry.since_ns);
}

int roster_open(const Store *store, Roster **ret, Error *error) {
    _cleanup_(closedirp) DIR *dir = opendir_at(store->fd, ROSTER_DIRECTORY);
    _cleanup_(roster_freep) Roster *roster = calloc(1, sizeof(*roster));
    if (!roster)
        return error_oom(error);

    roster->store_fd = store->fd;
    int r = read_text_at(AT_FDCWD, "/proc/sys/kernel/random/boot_id", KIB, &roster->boot);
    for (const char *name; r >= 0 && dir && (name = dir_next(dir));)
        r = load_entry(roster, dirfd(dir), name);
    if (r < 0)
        return error_set_errno(error, r, "cannot read the sessions of the previous daemon");

    ARRAY_SORT(&roster->earlier, compare_entries);
    *ret = TAKE_PTR(roster);
    return 0;
}

void roster_free(Roster *roster) {
    if (!roster)
        return;

    ARRAY_FOREACH(earlier, &roster->earlier)
        schema_clear(&entry_schema, &earlier->entry);
    array_clear(&roster->earlier);
    free(roster->boot);
    free(roster);
}

RosterName roster_new_name(void) {
    static atomic_uint given;
    RosterName name;

    snprintf(name.text, sizeof(name.text), ROSTER_DIRECTORY "/%" PRIx64 "-%x",
             clock_ns(RECORDING_CLOCK), atomic_fetch_add(&given, 1));
    return name;
}

int roster_add(Roster *roster, const RosterName *name, const RosterEntry *entry, Error *error) {
    RosterEntry whole = *entry;

    whole.boot = roster->boot;
    _cleanup_json_ json_object *json = schema_write(&entry_schema, &whole);
    const char *text = json ? json_to_line(json) : NULL;
    if (!text)
        return error_oom(error);

    mkdirat(roster->store_fd, ROSTER_DIRECTORY, 0700);
    _cleanup_close_ int fd =
        openat(roster->store_fd, name->text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int r = fd < 0 ? negative_errno() : write_all(fd, text, strlen(text));
    if (r >= 0)
        return 0;

    roster_remove(roster, name);
    return error_set_errno(
        error, r, "the session will not outlast the daemon, which cannot write to its store");
}

void roster_remove(Roster *roster, const RosterName *name) {
    if (*name->text)
        unlinkat(roster->store_fd, name->text, 0);
}

const EarlierEntries *roster_earlier(const Roster *roster) {
    return &roster->earlier;
}

const RosterEntry *roster_claim(Roster *roster, uid_t owner, pid_t pid, uint64_t process_start) {
    ARRAY_FOREACH(earlier, &roster->earlier) {
        const RosterEntry *entry = &earlier->entry;

        if (entry->request.pid == pid && entry->owner.uid == owner &&
            entry->process_start == process_start && !atomic_exchange(&earlier->claimed, true))
            return entry;
    }
    return NULL;
}

void roster_remove_earlier(Roster *roster) {
    ARRAY_FOREACH(earlier, &roster->earlier)
        roster_remove(roster, &earlier->name);
}

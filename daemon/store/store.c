#include "daemon/store/store.h"

#include <ctype.h>
#include <stdatomic.h>
#include <sys/acl.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "common/io.h"
#include "common/lock.h"
#include "common/quantity.h"
#include "common/text.h"
#include "daemon/base/log.h"

DEFINE_CLEANUP(acl_t, acl_free)

typedef ARRAY(uid_t) Uids;

bool store_is_user_dir(const char *name, uid_t *ret_owner) {
    uint64_t owner = 0;
    Error ignored;
    bool valid = parse_number(name, 0, UINT32_MAX, &owner, &ignored) >= 0;

    *ret_owner = (uid_t)owner;
    return valid;
}

bool store_can_name(const char *path) {
    _cleanup_free_ char *valid = text_to_utf8(path);

    return !valid || streq(valid, path);
}

static int open_directory(const char *path, Error *error) {
    struct stat status;

    int r = make_directories(path, 0755);
    if (r < 0)
        return error_set_errno(error, r, "cannot create the store %s", path);

    _cleanup_close_ int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_set_errno(error, negative_errno(), "cannot open the store %s", path);
    if (status.st_uid != geteuid() || (geteuid() == 0 && status.st_mode & (S_IWGRP | S_IWOTH)))
        return error_set(
            error, -EPERM,
            "other users can change the store %s; make it uid %u's own, with mode 0755", path,
            geteuid());
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return error_set(error, -EBUSY, "another pttraced uses the store %s; give --store DIR",
                         path);
    return TAKE_FD(fd);
}

int store_open(const char *path, Store *ret, Error *error) {
    _cleanup_(store_close) Store store = {.fd = open_directory(path, error)};
    if (store.fd < 0)
        return store.fd;

    store.path = realpath(path, NULL);
    if (!store.path)
        return error_set_errno(error, negative_errno(), "cannot open the store %s", path);
    if (!store_can_name(store.path) && (*path != '/' || !store_can_name(path)))
        return error_set(error, -EINVAL,
                         "the store's path %s is not UTF-8, so clients cannot be told it; rename "
                         "it, or give the absolute path of a symbolic link to it",
                         store.path);
    if (!store_can_name(store.path) && text_assign(&store.path, path) < 0)
        return error_oom(error);

    *ret = TAKE(store, ((Store){.fd = -1}));
    return 0;
}

/*
 * If this fails, changes by hand are noticed only when space runs short. IN_ATTRIB tells when a
 * move from another file system is complete, as mv sets the directory's times last.
 */
static void watch_user_dir(const Store *store, int user_fd) {
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", user_fd);
    inotify_add_watch(store->watch_fd, path, IN_DELETE | IN_MOVE | IN_CREATE | IN_ATTRIB);
}

static void remove_unfinished(DIR *dir) {
    for (const char *name; (name = dir_next(dir));)
        if (skip_prefix(name, STORE_DRAFT_PREFIX) || skip_prefix(name, STORE_HELD_PREFIX))
            remove_tree_at(dirfd(dir), name);
}

/* `fd` is of a store that no other thread uses yet. */
static int prepare_user_dirs(const Store *store, int fd, Uids *ret) {
    _cleanup_(closedirp) DIR *dir = opendir_at(fd, ".");
    int r = dir ? 0 : negative_errno();
    uid_t owner;

    for (const char *name; r >= 0 && (name = dir_next(dir));) {
        _cleanup_(closedirp) DIR *user_dir =
            store_is_user_dir(name, &owner) ? opendir_at(fd, name) : NULL;
        if (!user_dir)
            continue;

        remove_unfinished(user_dir);
        watch_user_dir(store, dirfd(user_dir));
        r = ARRAY_PUSH(ret, owner);
    }
    return r;
}

/* Makes `fd` the store's directory, for all who hold store->fd, and counts what is in it. */
static int take_over(const Store *store, int fd, Error *error) {
    _cleanup_(array_clear) Uids owners = {0};

    int r = prepare_user_dirs(store, fd, &owners);
    if (r >= 0 && fd != store->fd && dup3(fd, store->fd, O_CLOEXEC) < 0)
        r = negative_errno();
    ARRAY_FOREACH(owner, &owners)
        if (r >= 0)
            r = ledger_scan(store->ledger, *owner);
    return r < 0 ? error_set_errno(error, r, "cannot read the store %s", store->path) : 0;
}

int store_load(Store *store, Quota *quota, uint64_t max_age_ns, Error *error) {
    if (ledger_new(store->fd, quota, max_age_ns, &store->ledger) < 0)
        return error_oom(error);

    store->watch_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    return take_over(store, store->fd, error);
}

void store_close(Store *store) {
    if (store->ledger)
        closep(&store->watch_fd);
    ledger_free(TAKE_PTR(store->ledger));
    free(TAKE_PTR(store->path));
    closep(&store->fd);
}

bool store_is_in_place(const Store *store) {
    return path_leads_to(store->path, store->fd);
}

/* Root follows no path that a user could have swapped since the daemon started. */
static int make_trusted_path(const char *path, Error *error) {
    struct stat status;

    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');

        _cleanup_free_ char *part = strndup(path, (size_t)(end - path));
        if (!part)
            return error_oom(error);
        if ((mkdir(part, 0755) < 0 && errno != EEXIST) || lstat(part, &status) < 0)
            return error_set_errno(error, negative_errno(), "cannot create %s", part);
        if (!S_ISDIR(status.st_mode) || status.st_uid != 0 ||
            (status.st_mode & (S_IWGRP | S_IWOTH) && !(status.st_mode & S_ISVTX)))
            return error_set(error, -EPERM, "%s is not a directory of root's alone", part);
    }
    return 0;
}

static int create_anew(const Store *store, Error *error) {
    int r = geteuid() == 0 ? make_trusted_path(store->path, error) : 0;
    _cleanup_close_ int fd = r < 0 ? r : open_directory(store->path, error);

    return fd < 0 ? fd : take_over(store, fd, error);
}

int store_check(const Store *store, Error *error) {
    static pthread_mutex_t replacing = PTHREAD_MUTEX_INITIALIZER;
    LOCK_SCOPE(&replacing);

    if (store_is_in_place(store))
        return 0;

    if (create_anew(store, error) < 0)
        return error_set(
            error, -EIO,
            "the store has been moved or removed; put it back, or restart pttraced (%s)",
            error->text);

    sync_at(store->fd, "..");
    ledger_scan_all(store->ledger);
    log_about(NULL, LOG_WARNING,
              "the store %s was moved or removed, and has been created anew; the sessions from "
              "before will not outlast the daemon",
              store->path);
    return 0;
}

/* The default ACL passes the grant on to all that is created inside. */
static int grant_reading(int fd, uid_t reader) {
    char text[64], path[32];

    snprintf(text, sizeof(text), "u::rwx,u:%u:r-x,g::---,m::r-x,o::---", reader);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);

    _cleanup_(acl_freep) acl_t acl = acl_from_text(text);
    if (!acl || acl_set_file(path, ACL_TYPE_DEFAULT, acl) < 0 || acl_set_fd(fd, acl) < 0)
        return negative_errno();
    return 0;
}

int store_open_user_dir(const Store *store, uid_t owner, Error *error) {
    char name[16];

    int r = store_check(store, error);
    if (r < 0)
        return r;

    snprintf(name, sizeof(name), "%u", owner);
    if (mkdirat(store->fd, name, 0700) == 0)
        fsync(store->fd);
    else if (errno != EEXIST)
        return error_set_errno(error, negative_errno(), "cannot write to %s", store->path);

    _cleanup_close_ int fd =
        openat(store->fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return error_set_errno(error, negative_errno(), "cannot open %s/%s", store->path, name);

    bool granted =
        owner == geteuid() || owner == 0 || fgetxattr(fd, "system.posix_acl_access", NULL, 0) > 0;
    r = granted ? 0 : grant_reading(fd, owner);
    if (r < 0)
        return error_set_errno(error, r, "cannot set the POSIX ACL that lets uid %u read %s/%s",
                               owner, store->path, name);
    if (mkdirat(fd, STORE_IMAGES, 0750) == 0)
        watch_user_dir(store, fd);
    else if (errno != EEXIST)
        return error_set_errno(error, negative_errno(), "cannot write to %s", store->path);
    return TAKE_FD(fd);
}

char *store_name_recording(const Manifest *manifest, unsigned attempt) {
    TimeText time = format_utc(manifest->frozen_at.realtime_ns);
    char *out = time.text;

    for (const char *in = time.text; *in; in++)
        if (*in != '-' && *in != ':')
            *out++ = *in;
    *out = '\0';
    return attempt == 1 ? text_format("%s-%s", time.text, manifest->session)
                        : text_format("%s-%s.%u", time.text, manifest->session, attempt);
}

TimeText store_time_in(const char *name) {
    static const char shape[] = "00000000T000000.000Z-";
    TimeText time = {0};

    for (size_t i = 0; shape[i]; i++) {
        if (shape[i] == '0' ? !isdigit((unsigned char)name[i]) : name[i] != shape[i])
            return (TimeText){0};
        time.text[i] = name[i];
    }
    return time;
}

static DraftName name_with(const char *prefix) {
    static atomic_uint given;
    DraftName name;

    snprintf(name.text, sizeof(name.text), "%s%u", prefix, atomic_fetch_add(&given, 1));
    return name;
}

DraftName store_name_draft(void) {
    return name_with(STORE_DRAFT_PREFIX);
}

DraftName store_name_held(void) {
    return name_with(STORE_HELD_PREFIX);
}

/* Of STORE/UID/NAME. The path is only compared, and never followed. */
static bool find_owner(const Store *store, const char *path, uid_t *ret) {
    const char *name = path_basename(path), *inside = skip_prefix(path, store->path);
    char user_name[16];

    return inside && *inside == '/' && name > inside + 1 &&
           (size_t)snprintf(user_name, sizeof(user_name), "%.*s", (int)(name - inside - 2),
                            inside + 1) < sizeof(user_name) &&
           store_is_user_dir(user_name, ret);
}

void store_pin(const Store *store, const char *path) {
    uid_t owner;

    if (find_owner(store, path, &owner))
        ledger_pin(store->ledger, owner, path_basename(path));
}

void store_unpin(const Store *store, const char *path) {
    uid_t owner;

    if (find_owner(store, path, &owner))
        ledger_unpin(store->ledger, owner, path_basename(path));
}

void store_drop_missing(RecordingInfos *recordings) {
    size_t kept = 0;

    ARRAY_FOREACH(recording, recordings)
        if (access(recording->path, F_OK) == 0)
            recordings->items[kept++] = *recording;
        else
            recording_info_clear(recording);
    recordings->count = kept;
}

int store_remove(const Store *store, const Credentials *caller, const char *recording,
                 char **ret_path, Error *error) {
    const char *name = path_basename(recording);
    uid_t owner = caller->uid;

    int r = store_check(store, error);
    if (r < 0)
        return r;

    bool is_theirs = name == recording ||
                     (find_owner(store, recording, &owner) && credentials_cover(caller, owner));
    r = is_theirs ? ledger_remove(store->ledger, owner, name) : -ENOENT;
    if (r == -ENOENT)
        return error_set(error, r,
                         "you have no recording '%s' in %s; 'ptctl recordings' lists yours",
                         recording, store->path);
    if (r < 0)
        return error_set_errno(error, r, "cannot remove %s", recording);

    *ret_path = text_format("%s/%u/%s", store->path, owner, name);
    return *ret_path ? 0 : error_oom(error);
}

#include "daemon/store/store.h"

#include <stdatomic.h>
#include <sys/acl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "common/io.h"
#include "common/quantity.h"
#include "common/text.h"
#include "daemon/base/log.h"

DEFINE_CLEANUP(acl_t, acl_free)

/* A user's directory is named after the uid. */
static bool is_user_dir(const char *name, uid_t *ret_owner) {
    uint64_t owner = 0;
    Error ignored;
    bool valid = parse_number(name, 0, UINT32_MAX, &owner, &ignored) >= 0;

    *ret_owner = (uid_t)owner;
    return valid;
}

int store_open(const char *path, Store *ret, Error *error) {
    _cleanup_(store_close) Store store = {.fd = -1};
    struct stat status;

    int r = make_directories(path, 0755);
    if (r < 0)
        return error_set_errno(error, r, "cannot create the store %s", path);

    store.path = realpath(path, NULL);
    store.fd = store.path ? open(store.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (store.fd < 0 || fstat(store.fd, &status) < 0)
        return error_set_errno(error, negative_errno(), "cannot open the store %s", path);
    if (status.st_uid != geteuid() || (geteuid() == 0 && status.st_mode & (S_IWGRP | S_IWOTH)))
        return error_set(
            error, -EPERM,
            "other users can change the store %s; make it uid %u's own, with mode 0755", path,
            geteuid());
    if (flock(store.fd, LOCK_EX | LOCK_NB) < 0)
        return error_set(error, -EBUSY, "another pttraced uses the store %s; give --store DIR",
                         path);

    *ret = TAKE(store, ((Store){.fd = -1}));
    return 0;
}

int store_load(Store *store, Quota *quota, uint64_t max_age_ns, Error *error) {
    _cleanup_(closedirp) DIR *dir = opendir_at(store->fd, ".");
    uid_t owner;

    int r = dir ? ledger_new(store->fd, quota, max_age_ns, &store->ledger) : negative_errno();
    for (const char *name; r >= 0 && (name = dir_next(dir));)
        if (is_user_dir(name, &owner))
            r = ledger_load_user(store->ledger, owner);
    return r < 0 ? error_set_errno(error, r, "cannot read the store %s", store->path) : 0;
}

void store_close(Store *store) {
    ledger_free(TAKE_PTR(store->ledger));
    free(TAKE_PTR(store->path));
    closep(&store->fd);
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
    int r = granted ? 0 : grant_reading(fd, owner);
    if (r < 0)
        return error_set_errno(error, r, "cannot set the POSIX ACL that lets uid %u read %s/%s",
                               owner, store->path, name);
    if (mkdirat(fd, STORE_IMAGES, 0750) < 0 && errno != EEXIST)
        return error_set_errno(error, negative_errno(), "cannot write to %s", store->path);
    return TAKE_FD(fd);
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

static int list_recording(int user_fd, const char *name, const char *path, RecordingInfos *list) {
    _cleanup_(manifest_clear) Manifest manifest = {0};
    _cleanup_close_ int fd = openat(user_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    RecordingInfo info = {0};
    Error error;

    if (fd < 0)
        return errno == ENOTDIR || errno == ENOENT ? 0 : negative_errno();
    if (manifest_load(fd, &manifest, &error) < 0) {
        if (faccessat(user_fd, name, F_OK, 0) == 0) /* Or else it has just been removed. */
            log_about(NULL, LOG_WARNING, "not listing %s: %s", path, error.text);
        return 0;
    }
    if (ARRAY_RESERVE(list, 1) < 0 || recording_info_from_manifest(&manifest, path, &info) < 0)
        return -ENOMEM;
    return ARRAY_PUSH(list, info);
}

static int list_user_dir(const Store *store, const char *user_name, RecordingInfos *list) {
    _cleanup_(closedirp) DIR *user_dir = opendir_at(store->fd, user_name);
    if (!user_dir)
        return negative_errno();

    for (const char *name; (name = dir_next(user_dir));) {
        if (*name == '.')
            continue;

        _cleanup_free_ char *path = text_format("%s/%s/%s", store->path, user_name, name);
        int r = path ? list_recording(dirfd(user_dir), name, path, list) : -ENOMEM;
        if (r < 0)
            return r;
    }
    return 0;
}

static int compare_recordings(const void *a, const void *b) {
    const RecordingInfo *left = a, *right = b;

    return strcmp(left->time, right->time) ?: strverscmp(left->path, right->path);
}

int store_list(const Store *store, const Credentials *caller, RecordingInfos *ret, Error *error) {
    _cleanup_(recordings_reply_clear) RecordingsReply found = {0};
    _cleanup_(closedirp) DIR *dir = opendir_at(store->fd, ".");
    int r = dir ? 0 : negative_errno();
    uid_t owner;

    for (const char *name; r >= 0 && (name = dir_next(dir));)
        if (is_user_dir(name, &owner) && credentials_cover(caller, owner))
            r = list_user_dir(store, name, &found.recordings);
    if (r < 0)
        return error_set_errno(error, r, "cannot read %s", store->path);

    ARRAY_SORT(&found.recordings, compare_recordings);
    *ret = TAKE_STRUCT(found.recordings);
    return 0;
}

/* The path is only compared, and never followed. */
int store_remove(const Store *store, const Credentials *caller, const char *recording,
                 char **ret_path, Error *error) {
    const char *name = path_basename(recording), *inside = skip_prefix(recording, store->path);
    _cleanup_free_ char *user_dir = inside && *inside == '/' && name > inside + 1
                                        ? strndup(inside + 1, (size_t)(name - inside - 2))
                                        : NULL;
    uid_t owner = caller->uid;

    bool is_theirs = name == recording || (user_dir && is_user_dir(user_dir, &owner) &&
                                           credentials_cover(caller, owner));
    int r = is_theirs ? ledger_remove(store->ledger, owner, name) : -ENOENT;
    if (r == -ENOENT)
        return error_set(error, r,
                         "you have no recording '%s' in %s; 'ptctl recordings' lists yours",
                         recording, store->path);
    if (r < 0)
        return error_set_errno(error, r, "cannot remove %s", recording);

    *ret_path = text_format("%s/%u/%s", store->path, owner, name);
    return *ret_path ? 0 : error_oom(error);
}

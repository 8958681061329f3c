#include "daemon/store/user-dir.h"

#include <sys/stat.h>

#include "common/io.h"
#include "common/lock.h"
#include "common/text.h"
#include "daemon/store/store.h"

/* A directory that a scan has found. */
typedef struct Found {
    StoredRecording recording;
    bool is_known;
} Found;

typedef ARRAY(Found) Findings;

StorePath user_dir_path(const UserDir *user, const char *name) {
    StorePath path;

    snprintf(path.text, sizeof(path.text), "%u/%s", user->owner, name);
    return path;
}

void user_dir_settle(UserDir *user) {
    struct stat status;

    pthread_mutex_lock(&user->lock);
    _cleanup_(array_clear) typeof(user->usage.unused) unused = TAKE_STRUCT(user->usage.unused);
    charge_set(&user->charge, user->usage.bytes);
    pthread_mutex_unlock(&user->lock);

    ARRAY_FOREACH(image, &unused) {
        StorePath path = user_dir_path(user, image->name.text);

        if (fstatat(user->store_fd, path.text, &status, 0) == 0 && status.st_ino == image->inode)
            unlinkat(user->store_fd, path.text, 0);
    }
}

static void findings_clear(Findings *findings) {
    ARRAY_FOREACH(found, findings)
        stored_recording_clear(&found->recording);
    array_clear(findings);
}

static int compare_inodes(const void *a, const void *b) {
    return COMPARE(((const Found *)a)->recording.inode, ((const Found *)b)->recording.inode);
}

static int find_directories(DIR *dir, Findings *ret) {
    int64_t now = (int64_t)clock_ns(AGE_CLOCK), wall = (int64_t)clock_ns(CLOCK_REALTIME);
    struct stat status;

    for (const char *name; (name = dir_next(dir));) {
        if (*name == '.' || fstatat(dirfd(dir), name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            !S_ISDIR(status.st_mode))
            continue;

        int64_t age_ns = MAX(wall - timespec_ns(status.st_mtim), 0);
        _cleanup_free_ char *copy = strdup(name);
        if (!copy || ARRAY_PUSH(ret, (Found){{TAKE_PTR(copy), status.st_ino,
                                              timespec_ns(status.st_ctim), now - age_ns}}) < 0)
            return -ENOMEM;
    }
    ARRAY_SORT(ret, compare_inodes);
    return 0;
}

/* Under the same name, whether or not it has changed. */
static Found *find_again(const Findings *findings, const StoredRecording *recording) {
    size_t count = ARRAY_COUNT_UP_TO(findings, recording.inode, recording->inode);
    Found *found = count > 0 ? &findings->items[count - 1] : NULL;

    return found && found->recording.inode == recording->inode &&
                   streq(found->recording.name, recording->name)
               ? found
               : NULL;
}

/* Whatever else somebody has put here is neither counted nor ever removed. */
static bool is_recording(const UserDir *user, const char *name) {
    _cleanup_free_ char *manifest = text_format("%u/%s/" MANIFEST_FILE, user->owner, name);
    _cleanup_free_ char *threads = text_format("%u/%s/" THREADS_DIRECTORY, user->owner, name);

    return manifest && threads &&
           (faccessat(user->store_fd, manifest, F_OK, 0) == 0 ||
            faccessat(user->store_fd, threads, F_OK, 0) == 0);
}

/* Returns 1 if a recording that was measured shares its data with another. */
static int measure_unknown(const UserDir *user, int dir_fd, Findings *findings) {
    bool shares_data = false;

    ARRAY_FOREACH(found, findings) {
        StoredRecording *recording = &found->recording;

        if (found->is_known || !is_recording(user, recording->name))
            continue;

        int r = footprint_measure(dir_fd, recording->name, &recording->footprint);
        if (r < 0)
            return r;
        shares_data |= recording->footprint.shares_data;
    }
    return shares_data;
}

static bool is_measured(const Found *found) {
    return found->recording.footprint.own_bytes > 0 || found->recording.footprint.shared.count > 0;
}

/* The new are added before the old are removed, so that a rename frees no binary. */
static int apply(UserDir *user, Findings *findings) {
    DiskUsage *usage = &user->usage;
    LOCK_SCOPE(&user->lock);
    int r = 0;

    ARRAY_FOREACH(old, &usage->recordings) {
        Found *found = find_again(findings, old);

        if (found && is_measured(found)) {
            found->recording.made_ns = old->made_ns;
            found->recording.pins = old->pins;
        }
        if (!found || !found->is_known || is_measured(found))
            *old->name = '\0';
    }
    ARRAY_FOREACH(found, findings)
        if (r >= 0 && is_measured(found))
            r = usage_add(usage, &found->recording);
    for (size_t i = usage->recordings.count; i-- > 0;)
        if (!*usage->recordings.items[i].name)
            usage_remove(usage, &usage->recordings.items[i]);
    return r;
}

/* Learns the names of the binaries that are in use, and removes the others. */
static void sweep_images(UserDir *user, int dir_fd) {
    _cleanup_(closedirp) DIR *images = opendir_at(dir_fd, STORE_IMAGES);
    struct stat status;
    ImageName image;

    for (const char *name; images && (name = dir_next(images));) {
        if (fstatat(dirfd(images), name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        snprintf(image.text, sizeof(image.text), STORE_IMAGES "/%.48s", name);

        pthread_mutex_lock(&user->lock);
        bool used = usage_name_image(&user->usage, status.st_ino, &image);
        pthread_mutex_unlock(&user->lock);
        if (!used)
            unlinkat(dirfd(images), name, 0);
    }
}

static int compare_with_disk(UserDir *user, DIR *dir, Findings *findings) {
    int r = find_directories(dir, findings);
    if (r < 0)
        return r;

    ARRAY_FOREACH(recording, &user->usage.recordings) {
        Found *found = find_again(findings, recording);

        if (found)
            found->is_known = found->recording.changed_ns == recording->changed_ns;
    }
    r = measure_unknown(user, dirfd(dir), findings);
    if (r <= 0)
        return r;

    /* What it shares may belong to a recording here that has it counted as its own. */
    ARRAY_FOREACH(found, findings)
        found->is_known = !found->is_known;
    return measure_unknown(user, dirfd(dir), findings);
}

int user_dir_scan(UserDir *user) {
    _cleanup_(closedirp) DIR *dir = opendir_at(user->store_fd, user_dir_path(user, ".").text);
    _cleanup_(findings_clear) Findings findings = {0};
    struct stat status;

    if (!dir && errno != ENOENT && errno != ENOTDIR)
        return negative_errno();

    int r = dir ? compare_with_disk(user, dir, &findings) : 0;
    if (r >= 0)
        r = apply(user, &findings);
    user_dir_settle(user);
    if (r >= 0 && dir && fstat(dirfd(dir), &status) == 0 &&
        TAKE(user->inode, status.st_ino) != status.st_ino)
        sweep_images(user, dirfd(dir));
    user->scanned_ns = clock_ns(AGE_CLOCK);
    return r;
}

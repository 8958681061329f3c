#include "daemon/store/draft.h"

#include <sys/stat.h>

#include "common/io.h"
#include "common/text.h"

/* Reserved for each file: its partial last block, its directory entry and its manifest entry. */
#define FILE_OVERHEAD_BYTES (8 * KIB)

static int explain(const Draft *draft, int code, Error *error) {
    return error_set_errno(error, code, "cannot write the recording to %s", draft->store->path);
}

int draft_begin(const Store *store, uid_t owner, Manifest *manifest, Draft *ret, Error *error) {
    _cleanup_(draft_clear) Draft draft = {store, owner, manifest, .fd = -1};

    draft.user_fd = store_open_user_dir(store, owner, error);
    if (draft.user_fd < 0)
        return draft.user_fd;

    draft.name = store_name_draft();
    if (mkdirat(draft.user_fd, draft.name.text, 0750) == 0)
        draft.fd = openat(draft.user_fd, draft.name.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (draft.fd < 0)
        return explain(&draft, negative_errno(), error);

    *ret = TAKE(draft, DRAFT_NONE);
    return 0;
}

void draft_clear(Draft *draft) {
    closep(&draft->fd); /* First, as the draft may have failed for lack of descriptors. */
    if (*draft->name.text)
        ledger_remove_draft(draft->store->ledger, draft->owner, draft->user_fd, draft->name.text);
    charge_release(&draft->reserved);
    closep(&draft->user_fd);
    *draft = DRAFT_NONE;
}

int draft_add_directory(Draft *draft, const char *path, Error *error) {
    return mkdirat(draft->fd, path, 0750) < 0 ? explain(draft, negative_errno(), error) : 0;
}

/* Starts writeback of each MiB without waiting, so that the commit's fsync() has little to do. */
static int write_eagerly(int fd, Bytes bytes) {
    for (size_t done = 0, piece; done < bytes.size; done += piece) {
        piece = MIN(bytes.size - done, MIB);

        int r = write_all(fd, bytes.data + done, piece);
        if (r < 0)
            return r;
        sync_file_range(fd, (off_t)done, (off_t)piece, SYNC_FILE_RANGE_WRITE);
    }
    return 0;
}

int draft_add_file(Draft *draft, const char *path, Bytes bytes, Error *error) {
    int r = ledger_reserve(draft->store->ledger, draft->owner, &draft->reserved,
                           bytes.size + FILE_OVERHEAD_BYTES, error);
    if (r < 0)
        return r;

    _cleanup_close_ int fd = openat(draft->fd, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
    r = fd < 0 ? negative_errno() : write_eagerly(fd, bytes);
    if (r < 0)
        return explain(draft, r, error);

    Checksum checksum = checksum_of(bytes);
    return manifest_add_file(draft->manifest, path, bytes.size, &checksum) < 0 ? error_oom(error)
                                                                               : 0;
}

/* A file with several links is a binary, which was synced when it first went into a draft. */
static int sync_tree(int dir_fd, const char *path) {
    struct stat status;

    if (fstatat(dir_fd, path, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return negative_errno();
    if (!S_ISDIR(status.st_mode))
        return status.st_nlink > 1 ? 0 : sync_at(dir_fd, path);

    _cleanup_(closedirp) DIR *dir = opendir_at(dir_fd, path);
    if (!dir)
        return negative_errno();

    for (const char *name; (name = dir_next(dir));) {
        int r = sync_tree(dirfd(dir), name);
        if (r < 0)
            return r;
    }
    return fsync(dirfd(dir)) < 0 ? negative_errno() : 0;
}

/* "20261225T043257.317Z-SESSION", and a number after it if that is taken. */
static char *final_name(const Manifest *manifest, unsigned attempt) {
    TimeText time = format_utc(manifest->frozen_at.realtime_ns);
    char *out = time.text;

    for (const char *in = time.text; *in; in++)
        if (*in != '-' && *in != ':')
            *out++ = *in;
    *out = '\0';
    return attempt == 1 ? text_format("%s-%s", time.text, manifest->session)
                        : text_format("%s-%s.%u", time.text, manifest->session, attempt);
}

static int rename_into_place(Draft *draft, char **ret_path) {
    for (unsigned attempt = 1;; attempt++) {
        _cleanup_free_ char *name = final_name(draft->manifest, attempt);
        _cleanup_free_ char *path =
            name ? text_format("%s/%u/%s", draft->store->path, draft->owner, name) : NULL;
        if (!path)
            return -ENOMEM;

        /* A recording is never an empty directory, so this cannot replace one. */
        if (renameat(draft->user_fd, draft->name.text, draft->user_fd, name) < 0) {
            if (errno == EEXIST || errno == ENOTEMPTY)
                continue;
            return negative_errno();
        }

        int r = fsync(draft->user_fd) < 0 ? negative_errno() : 0;
        ledger_add_recording(draft->store->ledger, draft->owner, name, &draft->reserved);
        if (r < 0)
            return r;

        *ret_path = TAKE_PTR(path);
        return 0;
    }
}

int draft_commit(Draft *draft, char **ret_path, Error *error) {
    int r = manifest_save(draft->manifest, draft->fd, error);
    if (r < 0)
        return explain(draft, r, error);

    r = sync_tree(draft->fd, ".");
    if (r >= 0)
        r = rename_into_place(draft, ret_path);
    return r < 0 ? explain(draft, r, error) : 0;
}

int draft_add_thread_file(Draft *draft, const ManifestThread *thread, const char *name, Bytes bytes,
                          Error *error) {
    _cleanup_free_ char *path = text_format("%s/%s", thread->directory, name);

    return path ? draft_add_file(draft, path, bytes, error) : error_oom(error);
}

#include "daemon/store/draft.h"

#include <sys/stat.h>

#include "common/io.h"
#include "common/text.h"
#include "daemon/store/flush.h"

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
    bool eager = draft->files < FLUSH_MANY_FILES || bytes.size >= MIB;
    r = fd < 0  ? negative_errno()
        : eager ? write_eagerly(fd, bytes)
                : write_all(fd, bytes.data, bytes.size);
    if (r < 0)
        return explain(draft, r, error);

    Checksum checksum = checksum_of(bytes);
    draft->files++;
    return manifest_add_file(draft->manifest, path, bytes.size, &checksum) < 0 ? error_oom(error)
                                                                               : 0;
}

static int rename_into_place(Draft *draft, const char *user_dir, char **ret_path) {
    for (unsigned attempt = 1;; attempt++) {
        _cleanup_free_ char *name = store_name_recording(draft->manifest, attempt);
        _cleanup_free_ char *path = name ? text_format("%s/%s", user_dir, name) : NULL;

        int r = path ? ledger_commit(draft->store->ledger, draft->owner, draft->user_fd,
                                     draft->name.text, name, &draft->reserved)
                     : -ENOMEM;
        if (r >= 0)
            *ret_path = TAKE_PTR(path);
        if (r != -EEXIST)
            return r;
    }
}

int draft_commit(Draft *draft, char **ret_path, Error *error) {
    _cleanup_free_ char *user_dir = text_format("%s/%u", draft->store->path, draft->owner);

    int r = user_dir ? manifest_save(draft->manifest, draft->fd, error) : -ENOMEM;
    if (r >= 0)
        r = flush_tree(draft->fd, draft->files);
    if (r >= 0 && !path_leads_to(user_dir, draft->user_fd))
        return error_set(error, -EAGAIN, "%s was moved while the recording was being written",
                         user_dir);
    if (r >= 0)
        r = rename_into_place(draft, user_dir, ret_path);
    return r < 0 ? explain(draft, r, error) : 0;
}

int draft_add_thread_file(Draft *draft, const ManifestThread *thread, const char *name, Bytes bytes,
                          Error *error) {
    _cleanup_free_ char *path = text_format("%s/%s", thread->directory, name);

    if (mkdirat(draft->fd, thread->directory, 0750) < 0 && errno != EEXIST)
        return explain(draft, negative_errno(), error);
    return path ? draft_add_file(draft, path, bytes, error) : error_oom(error);
}

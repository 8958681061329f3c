/*
 * A file that is probed. One descriptor of it is parsed, checked and probed.
 *
 * A uprobe stays at its offset when the file is rewritten, and would then lie inside some other
 * instruction. So the daemon holds a read lease: the kernel makes whoever opens the file for
 * writing wait, and sends us SIGIO, until we have removed the probes and closed the descriptor.
 */
#include <fcntl.h>
#include <utlist.h>

#include "common/lock.h"
#include "common/text.h"
#include "daemon/probe/set.h"

/* Returns why the file cannot be kept as it is, or NULL. */
static const char *take_lease(ProbeFile *file) {
    /* The signal would otherwise go to this thread alone. */
    file->leased =
        fcntl(file->fd, F_SETOWN, getpid()) == 0 && fcntl(file->fd, F_SETLEASE, F_RDLCK) == 0;
    if (file->leased)
        return NULL;
    return errno == EAGAIN ? "its file is open for writing, or on a network file system"
                           : "the daemon can get no lease on its file";
}

int probe_set_open_file(ProbeSet *set, Worker *worker, const Mapping *mapping, ProbeFile **ret,
                        Error *error) {
    ProbeFile *file = malloc(sizeof(*file));
    bool may_stall = false;

    if (!file)
        return error_oom(error);
    *file = (ProbeFile){NULL, strdup(mapping->path), mapping->device, mapping->inode, -1};

    int r = file->path ? charge_add(&set->descriptors, 1, error) : error_oom(error);
    if (r >= 0) {
        r = worker_open_for_probes(worker, mapping, &file->fd, &file->is_program, &may_stall,
                                   error);
        charge_set(&set->descriptors, set->descriptors.amount - (r < 0));
    }
    if (r < 0) {
        free(file->path);
        free(file);
        return r;
    }

    LOCK_SCOPE(&set->lock);
    file->refusal =
        may_stall ? "its file is on FUSE, or on a user's own overlay" : take_lease(file);
    LL_PREPEND(set->files, file);
    *ret = file;
    return 0;
}

void probe_set_close_file(ProbeSet *set, ProbeFile *file) {
    pthread_mutex_lock(&set->lock);
    LL_DELETE(set->files, file);
    pthread_mutex_unlock(&set->lock);

    descriptor_close(set, &file->fd);
    array_clear(&file->checked);
    free(file->path);
    free(file);
}

bool probe_set_file_is_wanted(ProbeSet *set) {
    LOCK_SCOPE(&set->lock);

    for (const ProbeFile *file = set->files; file; file = file->next)
        if (file->leased && fcntl(file->fd, F_GETLEASE) != F_RDLCK)
            return true;
    return false;
}

int probe_file_fd(const ProbeFile *file) {
    return file->fd;
}

bool probe_file_is_program(const ProbeFile *file) {
    return file->is_program;
}

bool probe_file_is_still(const ProbeFile *file, const Mapping *mapping) {
    return file->leased && file->device == mapping->device && file->inode == mapping->inode;
}

/*
 * A uprobe outlives a setuid exec, so a user must have no say in where one lies in a file that is
 * not theirs. This worker therefore reads that file alone: none of the user's, and no debug file
 * that the user could have put in its way.
 */
int probe_set_check_sites(ProbeSet *set, ProbeFile *file, const ProbeSites *sites, Error *error) {
    _cleanup_(worker_freep) Worker *checker = NULL;
    SiteVerdict verdicts[MAX_PROBE_SITES];

    if (file->refusal)
        return 0;

    int r = worker_start(set->spawner, set->owner.account,
                         credentials_for_parsing(set->owner.credentials), &checker, error);
    if (r >= 0)
        r = worker_check_sites(checker, file->fd, sites, verdicts, error);
    for (size_t i = 0; r >= 0 && i < sites->count; i++)
        if (ARRAY_PUSH(&file->checked, (CheckedSite){sites->items[i], verdicts[i]}) < 0)
            return error_oom(error);
    return r;
}

const SiteVerdict *probe_file_verdict(const ProbeFile *file, const ProbeSite *site) {
    ARRAY_FOREACH(checked, &file->checked)
        if (checked->site.offset == site->offset && checked->site.role == site->role &&
            checked->verdict.safe_offset &&
            (site->role != PROBE_RETURN || checked->verdict.follows_call))
            return &checked->verdict;
    return NULL;
}

/*
 * A file that is probed. One descriptor of it is parsed, checked and probed.
 *
 * A uprobe stays at its offset when the file is rewritten, and would then lie inside some other
 * instruction. So the daemon holds a read lease: the kernel makes whoever opens the file for
 * writing wait, and sends us SIGIO, until we have removed the probes and closed the descriptor.
 */
#include <fcntl.h>
#include <sys/stat.h>
#include <utlist.h>

#include "common/lock.h"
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
    ImageReply opened = {0};

    if (!file)
        return error_oom(error);
    *file = (ProbeFile){NULL, strdup(mapping->path), mapping->device, mapping->inode, -1};

    int r = file->path ? charge_add(&set->descriptors, 1, error) : error_oom(error);
    if (r >= 0) {
        r = worker_open_for_probes(worker, mapping, &file->fd, &opened, error);
        charge_set(&set->descriptors, set->descriptors.amount - (r < 0));
    }
    if (r < 0) {
        free(file->path);
        free(file);
        return r;
    }

    LOCK_SCOPE(&set->lock);
    file->is_program = opened.is_program;
    file->refusal =
        opened.readable ? take_lease(file) : "its file is on FUSE, or on a user's own overlay";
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

/* Without a lease, it may be on a file system that would keep us waiting. */
bool probe_file_is_deleted(const ProbeFile *file) {
    struct stat status;

    return file->leased && fstat(file->fd, &status) == 0 && status.st_nlink == 0;
}

bool probe_file_refuses_uprobes(const ProbeFile *file) {
    return file->refusal;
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
    SiteVerdict verdicts[MAX_PROBE_SITES];
    Worker *checker;

    if (file->refusal)
        return 0;

    int r = worker_start(&set->owner.employer, WORKER_PARSER, &checker, error);
    if (r < 0)
        return r;

    r = worker_check_sites(checker, file->fd, sites, verdicts, error);
    worker_give_back(checker);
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

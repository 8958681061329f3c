#include "daemon/engine/trail/sites.h"

#include <sys/mman.h>

#include "common/io.h"
#include "common/lock.h"
#include "common/quantity.h"
#include "daemon/job/job.h"
#include "daemon/probe/switcher.h"

#define SITES_ARE_OFF "the program's patch sites are off, so their calls are not recorded: "

typedef struct TrailSites {
    pthread_mutex_t lock;
    const Histories *histories;
    Worker *switcher;
    int log_fd; /* From the first switcher on. */
    Bytes log;
    Error refusal; /* Why the latest switcher did not start, or empty. */
} TrailSites;

static uint32_t overhead_of(const TrailEngine *self) {
    return self->engine.tracee->request.overhead ?: DEFAULT_OVERHEAD;
}

/* If no worker can tell, there is nothing that one could do. */
static SitesState see_sites(const TrailEngine *self) {
    SitesState state = SITES_NONE;
    Worker *worker = NULL;
    Error ignored;

    if (trail_area_enter(self, &worker, &ignored) >= 0)
        call_see_sites(worker, NULL, NO_ATTACHMENT, &state, NULL, &ignored);
    if (worker)
        worker_give_back(worker);
    return state;
}

static int make_log(TrailSites *sites, Error *error) {
    _cleanup_close_ int fd = memfd_create("switch-log", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd < 0 || ftruncate(fd, sizeof(SwitchLog)) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) < 0 || map_file(fd, &sites->log) < 0)
        return error_set_errno(error, negative_errno(), "cannot get memory for a worker");
    sites->log_fd = TAKE_FD(fd);
    return 0;
}

static int replace_switcher(TrailEngine *self, Error *error) {
    const Tracee *tracee = self->engine.tracee;
    TrailSites *sites = self->sites;

    switcher_end(TAKE_PTR(sites->switcher));
    int r = histories_check_reading(sites->histories, tracee->owner.uid, error);
    if (r >= 0 && sites->log_fd < 0)
        r = make_log(sites, error);
    return r < 0 ? r
                 : switcher_start(&(SwitcherSetup){&tracee->employer, &tracee->target, &self->area,
                                                   self->fd, sites->log_fd, overhead_of(self)},
                                  &sites->switcher, error);
}

/* A switcher of an earlier daemon's may still be on its way out. The new one takes over from it. */
void trail_sites_serve(TrailEngine *self) {
    TrailSites *sites = self->sites;
    Error error;

    LOCK_SCOPE(&sites->lock);
    SitesState state = *sites->refusal.text ? SITES_NONE : see_sites(self);
    if (state == SITES_NONE || (state == SITES_SERVED && sites->switcher))
        return;
    if (state == SITES_STUCK)
        worker_end(TAKE_PTR(sites->switcher));

    int r = replace_switcher(self, &error);
    if (r < 0 && r != -ESRCH) {
        sites->refusal = error;
        trail_area_switch(self, TRAIL_FORGO_SITES, &error);
    }
}

int trail_sites_open(TrailEngine *self, const EngineSetup *setup, Error *error) {
    const AttachRequest *request = &self->engine.tracee->request;
    TrailSites *sites = self->sites = malloc(sizeof(*sites));
    if (!sites)
        return error_oom(error);

    *sites = (TrailSites){PTHREAD_MUTEX_INITIALIZER, setup->histories, .log_fd = -1};
    trail_sites_serve(self);
    if (*sites->refusal.text && !strings_contain(&request->engines, "trail"))
        return error_set(error, -EOPNOTSUPP, "its patch sites cannot be switched on: %s",
                         sites->refusal.text);

    if (*sites->refusal.text)
        strings_add(setup->notes, SITES_ARE_OFF "%s", sites->refusal.text);
    else if (request->overhead && !sites->switcher && !request->at_exec)
        strings_add(setup->notes,
                    "--overhead holds only for code that is built with pttrail-gcc or "
                    "pttrail-clang, and the process has none loaded");
    return 0;
}

/* A switcher that died or hung, even as it started, has left sites for another to switch off. */
void trail_sites_close(TrailEngine *self) {
    TrailSites *sites = self->sites;
    Error ignored;

    if (!sites)
        return;
    if (sites->log_fd >= 0 && !switcher_end(TAKE_PTR(sites->switcher))) {
        Deadline *deadline = job_deadline();

        deadline->left_ns = MAX(deadline->left_ns, deadline->timeout_ns);
        if (replace_switcher(self, &ignored) >= 0)
            switcher_end(sites->switcher);
    }
    closep(&sites->log_fd);
    unmap_file(&sites->log);
    free(TAKE_PTR(self->sites));
}

/* The switcher may write to the log at any time, so each value is read once. */
int trail_sites_describe(TrailEngine *self, uint64_t until_ns, Manifest *manifest) {
    TrailSites *sites = self->sites;

    LOCK_SCOPE(&sites->lock);
    const SwitchLog *log = (const SwitchLog *)sites->log.data;
    if (*sites->refusal.text)
        strings_add(&manifest->notes, SITES_ARE_OFF "%s", sites->refusal.text);
    if (!log)
        return 0;

    Error trouble = log->trouble;
    if (*trouble.text)
        strings_add(&manifest->notes, "%.*s", (int)sizeof(trouble.text), trouble.text);

    manifest->trail.overhead = overhead_of(self);
    for (uint32_t i = 0, count = log->count; i < MIN(count, MAX_SWITCHED_OFF); i++) {
        SwitchedOff off = log->switched_off[i];

        off.from_ns = MIN(off.from_ns, until_ns);
        if (ARRAY_PUSH(&manifest->trail.switched_off, off) < 0)
            return -ENOMEM;
    }
    return 0;
}

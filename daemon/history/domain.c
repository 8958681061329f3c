/* A domain's rings, and the life of its worker. */
#include "daemon/history/domain.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define LEAST_RING_BYTES (256 * KIB)
#define MOST_RING_BYTES (64 * MIB)

/* An eighth of the first session's memory, as far as that leaves the owner room for others. */
static uint32_t choose_ring_bytes(const History *history) {
    uint64_t most = MIN(history->settings.memory_bytes / 8,
                        ring_room_left(history->tracee->employer.account) / 8);
    uint64_t bytes = LEAST_RING_BYTES;

    while (bytes * 2 <= MIN(most, MOST_RING_BYTES))
        bytes *= 2;
    return (uint32_t)bytes;
}

static void domain_free(Domain *domain) {
    news_forget_domain(domain);
    worker_end(domain->worker);
    if (domain->rings.shared && --domain->histories->hooked_domains == 0)
        mapping_rings_stop(domain->histories);
    hooks_remove_domain(domain->histories->hooks, &domain->rings);
    charge_release(&domain->memory);
    credentials_clear(&domain->owner);
    free(domain);
}

DEFINE_CLEANUP(Domain *, domain_free)

static int add_rings(Domain *domain, const uint32_t sizes[DOMAIN_RINGS], Error *error) {
    domain->ring_bytes = sizes[EVENT_RING];

    int r = charge_add(&domain->memory, sizes[EVENT_RING] + sizes[NEWS_RING], error)
                ?: hooks_add_domain(domain->histories->hooks, sizes, &domain->rings, error);
    if (r >= 0 && domain->histories->hooked_domains++ == 0)
        r = mapping_rings_start(domain->histories, error);
    if (r >= 0 && (r = news_watch_ring(domain)) < 0)
        return error_set_errno(error, r, "cannot read the hooks' ring");
    return r;
}

static int domain_new(Histories *histories, const DomainKey *key, const Employer *employer,
                      const uint32_t sizes[DOMAIN_RINGS], Domain **ret, Error *error) {
    _cleanup_(domain_freep) Domain *domain = malloc(sizeof(*domain));
    if (!domain)
        return error_oom(error);

    *domain = (Domain){*key,
                       histories,
                       .employer = {employer->spawner, employer->account, &domain->owner},
                       charge_of(employer->account, RESOURCE_RING_MEMORY),
                       .call_lock = PTHREAD_MUTEX_INITIALIZER,
                       .usage_fd = -1,
                       .notice_fd = -1};
    if (schema_copy(&credentials_schema, employer->credentials, &domain->owner) < 0)
        return error_oom(error);

    int r = key->hooked ? add_rings(domain, sizes, error) : 0;
    if (r < 0)
        return r;

    HASH_ADD(hh, histories->domains, key, sizeof(*key), domain);
    if (!HASH_WAS_ADDED(domain))
        return error_oom(error);
    *ret = TAKE_PTR(domain);
    return 0;
}

static uint64_t container_of(const Target *target) {
    _cleanup_close_ int thread_fd = target_open_live_thread(target);
    struct stat pids = {0};

    fstatat(thread_fd, "ns/pid", &pids, 0);
    return pids.st_ino ?: target->pid_namespace;
}

int domain_join(Histories *histories, History *history, bool hooked, Error *error) {
    const Tracee *tracee = history->tracee;
    DomainKey key = {tracee->owner.uid, tracee->target.uid, container_of(&tracee->target), hooked};
    uint32_t ring_bytes = choose_ring_bytes(history);
    uint32_t sizes[DOMAIN_RINGS] = {[EVENT_RING] = ring_bytes, [NEWS_RING] = ring_bytes / 32};
    LOCK_SCOPE(&histories->domains_lock);

    Domain *domain = HASH_GET(histories->domains, key, &key);
    int r = domain ? 0 : domain_new(histories, &key, &tracee->employer, sizes, &domain, error);
    if (r < 0)
        return r;

    domain->refs++;
    history->domain = domain;
    return 0;
}

int domain_for_nursery(Histories *histories, const Employer *employer, Nursery *nursery,
                       const uint32_t sizes[DOMAIN_RINGS], Domain **ret, Error *error) {
    DomainKey key = {employer->credentials->uid, .hooked = true, nursery};
    LOCK_SCOPE(&histories->domains_lock);

    int r = domain_new(histories, &key, employer, sizes, ret, error);
    if (r >= 0)
        (*ret)->refs++;
    return r;
}

void domain_unref(Domain *domain) {
    if (!domain)
        return;

    LOCK_SCOPE(&domain->histories->domains_lock);
    if (--domain->refs > 0)
        return;
    HASH_DEL(domain->histories->domains, domain);
    domain_free(domain);
}

Domain *domain_begin_calls(Domain *domain) {
    Deadline *deadline = job_deadline();

    pthread_mutex_lock(&domain->call_lock);
    domain->job_deadline = *deadline;
    deadline->left_ns = 4 * deadline->timeout_ns;
    return domain;
}

void domain_end_calls(Domain *domain) {
    *job_deadline() = domain->job_deadline;
    pthread_mutex_unlock(&domain->call_lock);
}

/* What the loop reads must be a pipe. A socket could bring it a descriptor that is slow to close.
 */
static int set_up_worker(Domain *domain, Error *error) {
    int notices[2] = {-1, -1}, usage[2] = {-1, -1};
    bool made =
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, notices) == 0 &&
        shutdown(notices[0], SHUT_RD) == 0 && pipe2(usage, O_CLOEXEC | O_NONBLOCK) == 0;
    _cleanup_close_ int notice_fd = notices[0], their_notice_fd = notices[1],
                        their_usage_fd = usage[1];

    int r = made ? news_watch_worker(domain, usage[0], TAKE_FD(notice_fd)) : negative_errno();
    if (r < 0)
        return error_set_errno(error, r, "cannot start a history worker");

    r = call_begin_history(domain->worker, NULL, (Attachment){their_notice_fd}, NULL, NULL, error)
            ?: call_use_history_pipe(domain->worker, NULL, (Attachment){their_usage_fd}, NULL, NULL,
                                     error);
    if (r >= 0 && domain->key.hooked)
        r = call_use_history_ring(domain->worker, &(uint64_t){domain->ring_bytes},
                                  (Attachment){domain->rings.fds[EVENT_RING]}, NULL, NULL, error);
    return r;
}

int domain_ensure_worker(Domain *domain, Error *error) {
    if (domain->worker && !worker_is_lost(domain->worker) && !news_worker_has_died(domain))
        return 0;

    worker_end(TAKE_PTR(domain->worker));
    domain->generation++;
    int r = worker_start(&domain->employer, WORKER_LASTING, &domain->worker, error)
                ?: set_up_worker(domain, error);
    if (r < 0)
        worker_end(TAKE_PTR(domain->worker));
    return r;
}

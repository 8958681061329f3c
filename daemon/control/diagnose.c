/* Diagnose: what `ptctl doctor` cannot find out without the daemon's privileges. */
#include <sys/statvfs.h>

#include "common/io.h"
#include "common/quantity.h"
#include "common/text.h"
#include "daemon/control/methods.h"
#include "daemon/control/server.h"

#define LOW_DISK_BYTES (256 * MIB)

typedef struct Diagnosis {
    Call *call;
    DiagnoseReply reply;
} Diagnosis;

static void probe_engines(DiagnoseReply *reply) {
    for (const EngineType *const *type = engine_types; *type; type++) {
        Error detail;
        bool usable = (*type)->probe(&detail) >= 0;

        if (ARRAY_RESERVE(&reply->engines, 1) >= 0)
            reply->engines.items[reply->engines.count++] =
                (EngineInfo){strdup((*type)->name), usable, strdup(detail.text)};
    }
}

static void probe_history(Histories *histories, DiagnoseReply *reply) {
    Error detail;
    bool usable = histories_probe(histories, &detail) >= 0;

    reply->history = (EngineInfo){strdup("hooks"), usable, strdup(detail.text)};
}

static void probe_triggers(DiagnoseReply *reply) {
    Error detail;
    bool usable = probes_check_host(&detail) >= 0;

    reply->triggers = (EngineInfo){strdup("triggers"), usable, strdup(detail.text)};
}

static void check_store(const Store *store, uid_t caller, DiagnoseReply *reply) {
    Strings *problems = &reply->problems;
    struct statvfs disk;
    Error error = {0};

    _cleanup_close_ int user_fd = store_open_user_dir(store, caller, &error);
    if (user_fd >= 0 && faccessat(user_fd, ".", W_OK, AT_EACCESS) < 0)
        error_format(&error, negative_errno(), "cannot write to %s", store->path);
    reply->store_unusable = *error.text;
    if (reply->store_unusable)
        strings_add(problems, "%s", error.text);
    if (fstatvfs(store->fd, &disk) == 0 && disk.f_bavail * disk.f_frsize < LOW_DISK_BYTES)
        strings_add(problems, "only %s is free for %s; delete old recordings, or set store=",
                    format_size(disk.f_bavail * disk.f_frsize).text, store->path);
}

static void check_rights(const Sessions *sessions, const Credentials *caller, Strings *problems) {
    Employer employer = {sessions->spawner, quota_account(sessions->quota, caller->uid), caller};
    Worker *worker;
    Error error;

    if (target_check_host(caller, &error) < 0 ||
        worker_start(&employer, WORKER_OWNER, &worker, &error) < 0)
        strings_add(problems, "%s", error.text);

    if (histories_check_reading(sessions->histories, caller->uid, &error) < 0)
        strings_add(
            problems,
            "threads that are asleep at a snapshot show no stack for that wait, interpreters only their native frames, and patch sites stay off, as %s; change that, or attach as root",
            error.text);
    if (ring_lock_limit() != UINT64_MAX)
        strings_add(problems,
                    "all rings together are limited to %s; raise the daemon's RLIMIT_MEMLOCK "
                    "(ulimit -l), or use the system's daemon",
                    format_size(ring_lock_limit()).text);
}

static int diagnosis_run(void *state, _unused_ Error *error) {
    Diagnosis *diagnosis = state;
    const Call *call = diagnosis->call;
    const Sessions *sessions = call->server->sessions;
    DiagnoseReply *reply = &diagnosis->reply;

    reply->version = strdup(PTTRACE_VERSION);
    reply->privileged = geteuid() == 0;
    reply->store = strdup(sessions->store->path);
    probe_engines(reply);
    probe_history(sessions->histories, reply);
    probe_triggers(reply);
    check_store(sessions->store, call->caller.uid, reply);
    check_rights(sessions, &call->caller, &reply->problems);
    return 0;
}

static void diagnosis_finish(void *state, int result, const Error *error) {
    Diagnosis *diagnosis = state;

    if (result < 0)
        call_fail_errno(diagnosis->call, result, error);
    else
        call_reply(diagnosis->call, &diagnose_reply_schema, &diagnosis->reply);
    diagnose_reply_clear(&diagnosis->reply);
}

void method_diagnose(Call *call, _unused_ void *request) {
    static const JobType type = {sizeof(Diagnosis), .run = diagnosis_run, diagnosis_finish};

    job_submit(call->server->sessions->jobs, POOL_FILES, call->caller.uid, &type,
               &(Diagnosis){call});
}

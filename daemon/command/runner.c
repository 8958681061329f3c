#include "daemon/command/runner.h"

#include <poll.h>
#include <pwd.h>
#include <sys/eventfd.h>
#include <utlist.h>

#include "common/text.h"
#include "daemon/command/transient.h"
#include "daemon/worker/worker.h"

#define DEFAULT_TIMEOUT_NS (300 * NS_PER_S)

enum { MAX_RUNS_PER_USER = 1024 };

/* It holds no reference to its session, whose rings need not outlast an upload. */
struct Run {
    Runner *runner;
    struct Run *prev, *next;
    SessionInfo session;
    char *recording;
    char *incident; /* Until that has landed. */
    Strings pinned; /* The rest of the incident, if this is its first run. */
    Launch launch;
};

/* What systemd gives a service of this user. */
static int add_login_variables(Launch *launch) {
    Strings *environment = &launch->environment;
    struct passwd entry, *found = NULL;
    char buffer[4 * KIB];

    getpwuid_r(launch->user.uid, &entry, buffer, sizeof(buffer), &found);
    if (found && (strings_add(environment, "HOME=%s", entry.pw_dir) < 0 ||
                  strings_add(environment, "USER=%s", entry.pw_name) < 0))
        return -ENOMEM;
    return strings_add(environment,
                       "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
}

static int run_in_worker(const Sessions *sessions, Launch *launch, Error *error) {
    Employer employer = {sessions->spawner, quota_account(sessions->quota, launch->user.uid),
                         &launch->user};
    Worker *worker;

    if (add_login_variables(launch) < 0)
        return error_oom(error);

    int r = worker_start(&employer, WORKER_OWNER, &worker, error);
    return r < 0 ? r
                 : worker_run_command(worker, &launch->arguments, &launch->environment,
                                      launch->timeout_ns, error);
}

static int run_command(void *state, Error *error) {
    Run *run = state;
    const Runner *runner = run->runner;

    if (poll(&(struct pollfd){runner->stop_fd, POLLIN}, 1, 0) > 0)
        return error_set(error, -ECANCELED, "the daemon stopped before its turn");
    if (transient_is_possible())
        return transient_run(&run->launch, runner->stop_fd, error);
    return run_in_worker(runner->sessions, &run->launch, error);
}

static void run_free(Run *run) {
    session_info_clear(&run->session);
    credentials_clear(&run->launch.user);
    strings_clear(&run->launch.arguments);
    strings_clear(&run->launch.environment);
    strings_clear(&run->pinned);
    free(run->incident);
    free(run->recording);
    free(run);
}

DEFINE_CLEANUP(Run *, run_free)

static void run_finish(void *state, int result, const Error *error) {
    _cleanup_(run_freep) Run *run = state;
    Error message;

    DL_DELETE(run->runner->runs, run);
    store_unpin(run->runner->sessions->store, run->recording);
    ARRAY_FOREACH(path, &run->pinned)
        store_unpin(run->runner->sessions->store, *path);
    if (result >= 0)
        return;
    error_format(&message, 0, "after-recording failed for %s: %s", run->recording, error->text);
    sessions_warn(run->runner->sessions, &run->session, message.text);
}

static int add_text(Strings *environment, const char *name, const char *text) {
    _cleanup_free_ char *cut = strndup(text ?: "", KIB);
    _cleanup_free_ char *printable = cut ? text_to_printable(cut) : NULL;

    return printable ? strings_add(environment, "%s=%s", name, printable) : -ENOMEM;
}

static int describe(const Config *config, const RecordingInfo *recording,
                    const ManifestAlert *alert, Strings *environment) {
    if (strings_add(environment, "PTTRACE_RECORDING=%s", recording->path) < 0 ||
        strings_add(environment, "PTTRACE_SESSION=%s", recording->session) < 0 ||
        strings_add(environment, "PTTRACE_PID=%d", recording->pid) < 0 ||
        strings_add(environment, "PTTRACE_UNIT=%s", recording->unit ?: "") < 0 ||
        strings_add(environment, "PTTRACE_TIME=%s", recording->time) < 0 ||
        strings_add(environment, "PTTRACE_INCIDENT=%s", recording->incident) < 0 ||
        strings_add(environment, "PTTRACE_SOCKET=%s", config->socket) < 0 ||
        add_text(environment, "PTTRACE_ALERT_STARTS_AT", alert->starts_at) < 0 ||
        add_text(environment, "PTTRACE_ALERT_FINGERPRINT", alert->fingerprint) < 0)
        return -ENOMEM;
    return add_text(environment, "PTTRACE_REASON", recording->reason);
}

static Run *run_new(Session *session, const Command *command, const RecordingInfo *recording,
                    const ManifestAlert *alert) {
    _cleanup_(run_freep) Run *run = calloc(1, sizeof(*run));

    if (!run || session_describe(session, &run->session) < 0 ||
        text_assign(&run->recording, recording->path) < 0 ||
        text_assign(&run->incident, recording->incident) < 0 ||
        schema_copy(&credentials_schema, &session->tracee.owner, &run->launch.user) < 0 ||
        command_expand(command, recording->path, &run->launch.arguments) < 0 ||
        describe(session->sessions->config, recording, alert, &run->launch.environment) < 0)
        return NULL;
    return TAKE_PTR(run);
}

static bool has_room(const Runner *runner, uid_t user) {
    const Run *run;
    size_t count = 0;

    DL_FOREACH(runner->runs, run)
        count += run->launch.user.uid == user;
    return count < MAX_RUNS_PER_USER;
}

static void on_recording(SessionObserver *self, Session *session, const RecordingInfo *recording,
                         const ManifestAlert *alert) {
    Runner *runner = CONTAINER_OF(self, Runner, observer);
    const Command *own = &session->group.after_recording;
    const Command *usual = &runner->sessions->config->after_recording;
    const Command *command = own->given ? own : usual;

    if (command->words.count == 0)
        return;

    bool room = has_room(runner, session->tracee.owner.uid);
    Run *run = room ? run_new(session, command, recording, alert) : NULL;
    if (!run) {
        session_notice(session, "after-recording failed for %s: %s", recording->path,
                       room ? "out of memory" : "too many commands are waiting");
        return;
    }
    run->runner = runner;
    run->launch.timeout_ns = own->timeout_ns ?: usual->timeout_ns ?: DEFAULT_TIMEOUT_NS;
    DL_APPEND(runner->runs, run);
    store_pin(runner->sessions->store, run->recording);
}

typedef ARRAY(Run *) Runs;

static bool are_alike(const Launch *a, const Launch *b) {
    return a->user.uid == b->user.uid && streq(a->arguments.items[0], b->arguments.items[0]);
}

/* Among the runs of one owner and program. The first may read the whole incident, and so keeps all
 * of it. */
static void number_run(const Runs *earlier, Run *run) {
    Run *first = NULL;
    size_t index = 1;

    ARRAY_FOREACH(other, earlier)
        if (are_alike(&(*other)->launch, &run->launch) && index++ == 1)
            first = *other;
    if (first && strings_add(&first->pinned, "%s", run->recording) >= 0)
        store_pin(run->runner->sessions->store, run->recording);
    strings_add(&run->launch.environment, "PTTRACE_INCIDENT_INDEX=%zu", index);
}

static void submit(Run *run) {
    static const JobType type = {.run = run_command, .finish = run_finish};

    free(TAKE_PTR(run->incident));
    job_submit(run->runner->sessions->jobs, POOL_COMMANDS, run->launch.user.uid, &type, run);
}

static void on_incident(SessionObserver *self, const char *id) {
    _cleanup_(array_clear) Runs runs = {0};
    Run *run, *next;

    DL_FOREACH_SAFE(CONTAINER_OF(self, Runner, observer)->runs, run, next)
        if (run->incident && streq(run->incident, id)) {
            number_run(&runs, run);
            if (ARRAY_PUSH(&runs, run) < 0)
                submit(run);
        }
    ARRAY_FOREACH(each, &runs)
        submit(*each);
}

int runner_init(Runner *runner, Sessions *sessions) {
    *runner = (Runner){{.recording = on_recording, .incident = on_incident},
                       sessions,
                       eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    sessions_add_observer(sessions, &runner->observer);
    return runner->stop_fd < 0 ? negative_errno() : 0;
}

void runner_stop(Runner *runner) {
    eventfd_write(runner->stop_fd, 1);
}

void runner_clear(Runner *runner) {
    if (runner->sessions)
        closep(&runner->stop_fd);
}

/* ptctl run: records a command from its first instruction, and snapshots it at its exit. */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "client/ptctl/attach-options.h"
#include "client/ptctl/run-to-entry.h"
#include "client/ptctl/run-trail.h"
#include "client/report/text.h"
#include "client/source/source.h"
#include "common/io.h"
#include "common/text.h"

/* As shells have them. */
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNAL_BASE = 128 };

static const Usage usage = {
    .command = "ptctl run",
    .operands = "[--] COMMAND [ARGUMENT...]",
    .summary =
        "Record a command from its first instruction, snapshot it at its exit, and print the\n"
        "recording's directory. The exit code is the command's.",
    .example = "ptctl run -- python3 job.py",
    .options = {attach_options, remote_options},
    .bases = {offsetof(AttachSettings, request)},
    .options_come_first = true,
};

/* A child that waits to be let go before it execs. */
typedef struct Held {
    pid_t pid;
    int fd; /* Takes one byte to let it go. Gives its errno if the exec fails. */
} Held;

static _Noreturn void wait_then_exec(int fd, char **command) {
    char go;

    /* The session is named after the process. */
    prctl(PR_SET_NAME, path_basename(command[0]));
    if (write_all(fd, "", 1) < 0 || read_all(fd, &go, 1) != 1)
        _exit(EXIT_FAILURE);

    execvp(command[0], command);
    int code = errno;
    write_all(fd, &code, sizeof(code));
    _exit(EXIT_FAILURE);
}

static int start_held(char **command, bool with_trail, Held *ret, Error *error) {
    int pair[2];
    char named;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_set_errno(error, negative_errno(), "cannot start %s", command[0]);

    signal(SIGCHLD, SIG_DFL);
    *ret = (Held){fork(), pair[0]};
    if (ret->pid == 0) {
        close(pair[0]);
        if (with_trail)
            run_prepare_trail();
        wait_then_exec(pair[1], command);
    }
    close(pair[1]);
    if (ret->pid < 0 || read_all(ret->fd, &named, 1) != 1)
        return error_set_errno(error, negative_errno(), "cannot start %s", command[0]);
    return 0;
}

static volatile sig_atomic_t child_pid;

static void pass_on(int signal_number) {
    if (child_pid > 0)
        kill(child_pid, signal_number);
}

/* The terminal sends the first two to the command itself. We stay to take the snapshot. */
static void outlast_signals(pid_t pid) {
    child_pid = pid;
    signal(SIGINT, SIG_IGN);
    signal(SIGQUIT, SIG_IGN);
    signal(SIGTERM, pass_on);
    signal(SIGHUP, pass_on);
}

/* Leaves the zombie, so that the pid is nobody else's while signals may be passed to it. */
static int await_exit(pid_t pid, Error *reason) {
    siginfo_t info = {0};

    TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)pid, &info, WEXITED | WNOWAIT));
    if (info.si_code == CLD_EXITED)
        return error_set(reason, info.si_status, "exit code %d", info.si_status);
    return error_set(reason, EXIT_SIGNAL_BASE + info.si_status, "killed by signal %d (%s)",
                     info.si_status, strsignal(info.si_status));
}

/* A plain exit code needs no words, and a recording that cannot be read here is no failure. */
static void tell_of_crash(const char *recording) {
    _cleanup_(trace_freep) Trace *trace = NULL;
    _cleanup_(ending_clear) Ending ending = {0};
    const ManifestDeath *death = &ending.death;
    Screen screen = screen_open(stderr);
    Error error;

    if (source_open(recording, &(DecodeOptions){0}, &trace, &error) >= 0 &&
        ending_read(trace, trace->processes.items, &ending) >= 0 && death_is_crash(death) &&
        (death->signal || death->fault.signal || death->mark == MARK_PANIC))
        print_ending(&screen, trace, &ending);
}

/* A group's name stands for all of it. A session's could be a later one's, but not with this pid.
 */
static Selector selector_of(const SessionInfo *session) {
    return session->group ? (Selector){session->group} : (Selector){session->name, session->pid};
}

static int stop_session(const Remote *remote, const SessionInfo *session, const char *reason,
                        int status) {
    _cleanup_(stop_reply_clear) BatchReply reply = {0};
    BatchRequest request = {selector_of(session), reason, (char *)reason};
    const RecordingInfo *last = NULL;
    Error error;

    if (remote_call(remote, "Stop", &stop_request_schema, &request, &stop_reply_schema, &reply,
                    &error) < 0)
        return fail(&error);
    if (reply.recordings.count == 0)
        return EXIT_SUCCESS;

    print_incident_notes(&reply.recordings);
    ARRAY_FOREACH(recording, &reply.recordings)
        last = recording->pid == session->pid ? recording : last;
    if (last && status != EXIT_SUCCESS && !remote->json)
        tell_of_crash(last->path);
    if (remote->json)
        print_json(&stop_reply_schema, &reply);
    else
        ARRAY_FOREACH(recording, &reply.recordings)
            puts(recording->path);
    return EXIT_SUCCESS;
}

/* A command whose function is unknown never gets to run. */
static int arm_at_entry(pid_t pid, const FunctionSpecs *functions, const Remote *remote,
                        const SessionInfo *session, Error *error) {
    _cleanup_(stop_reply_clear) BatchReply reply = {0};
    BatchRequest request = {selector_of(session), .functions = *functions};

    if (entry_await(pid, error) < 0)
        return 0;

    int r =
        remote_call(remote, "Arm", &arm_request_schema, &request, &arm_reply_schema, &reply, error);
    if (r < 0)
        kill(pid, SIGKILL);
    ARRAY_FOREACH(note, &reply.notes)
        print_note("%s", *note);
    entry_release(pid);
    return r;
}

static int release_child(const Held *held, char **command, const FunctionSpecs *functions,
                         const Remote *remote, const SessionInfo *session) {
    bool probes = function_specs_count(functions) > 0;
    int exec_errno = 0;
    Error reason;

    outlast_signals(held->pid);
    int r = probes ? entry_seize(held->pid, &reason) : 0;
    if (r >= 0)
        send(held->fd, "", 1, MSG_NOSIGNAL);
    if (r >= 0 && probes)
        r = arm_at_entry(held->pid, functions, remote, session, &reason);
    if (r < 0) {
        stop_session(remote, session, NULL, 0);
        return fail(&reason);
    }
    if (read_all(held->fd, &exec_errno, sizeof(exec_errno)) == sizeof(exec_errno)) {
        print_note("cannot run %s: %s", command[0], strerror(exec_errno));
        stop_session(remote, session, NULL, 0);
        return exec_errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    }

    int status = await_exit(held->pid, &reason);
    int stopped = stop_session(remote, session, reason.text, status);
    return status ?: stopped;
}

/* So that a misspelt command gets its one line, before any note from the daemon. */
static char *find_program(const char *name) {
    const char *search_path = getenv("PATH");

    if (strchr(name, '/') || !search_path)
        return !search_path || access(name, F_OK) == 0 || errno != ENOENT ? strdup(name) : NULL;

    _cleanup_free_ char *directories = strdup(search_path);
    for (char *rest = directories; rest;) {
        const char *directory = strsep(&rest, ":");
        _cleanup_free_ char *path = text_format("%s/%s", *directory ? directory : ".", name);

        if (path && access(path, F_OK) == 0)
            return TAKE_PTR(path);
    }
    return NULL;
}

int command_run(int argc, char **argv) {
    _cleanup_(attach_settings_clear) AttachSettings settings = {0};
    _cleanup_(attach_reply_clear) AttachReply reply = {0};
    _cleanup_(client_close) Client client = CLIENT_NONE;
    _cleanup_(strings_clear) Strings told = {0};
    Operands command = options_parse(&usage, argc, argv, &settings);
    Error error;
    Held held;

    if (command.count == 0)
        return usage_error(&usage, "no command given");

    _cleanup_free_ char *program = find_program(command.items[0]);
    if (!program) {
        print_note("cannot run %s: %s", command.items[0], strerror(ENOENT));
        return EXIT_NOT_FOUND;
    }
    if (client_connect(settings.remote.socket, &client, &error) < 0 ||
        start_held(command.items, run_wants_trail(&settings.request, program), &held, &error) < 0)
        return fail(&error);

    /* Functions are armed once they are mapped, and the exit has its snapshot anyway. */
    AttachRequest request = settings.request;
    request.pid = held.pid;
    request.at_exec = true;
    request.functions = (FunctionSpecs){.on_stall_ns = request.functions.on_stall_ns};
    request.on_exit = false;
    request.on_crash &= request.children;
    int r = attach_and_tell(&client, &request, &reply, &told, &error);
    client_close(&client);

    int status = r < 0 ? fail(&error)
                       : release_child(&held, command.items, &settings.request.functions,
                                       &settings.remote, &reply.session);
    child_pid = 0;
    close(held.fd);
    waitpid(held.pid, NULL, 0);
    return status;
}

/* The trail engine on a program that is already running. */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "proto/trail.h"
#include "tests/support/trail.h"
#include "tests/system/trap.h"
#include "tests/system/waiting.h"

SUITE(trail_sessions);

#define ONE_STEP "work(step(leaf))"

static Child *serving(void) {
    return target_start(ARGV(SCENES, "serve"));
}

static int64_t status_of(const Child *target, const char *field) {
    const char *line = strstr(read_text(format("/proc/%d/status", target->pid)), field);

    return strtol(line + strlen(field), NULL, 10);
}

static const char *area_of(const Child *target) {
    return format("/proc/%d/fd/%d", target->pid, TRAIL_FIRST_DESCRIPTOR);
}

static int64_t area_kib(const Child *target) {
    struct stat status;

    cr_assert_eq(stat(area_of(target), &status), 0);
    return status.st_blocks / 2;
}

static const char *notes_of(const char *recording) {
    return json_object_to_json_string(json_object_object_get(manifest_of(recording), "notes"));
}

/* A ring would take 4 MiB for this work. */
static void assert_idle(Child *target) {
    play(target, "work=100000");
    cr_assert_eq(status_of(target, "Threads:"), 1);
    cr_assert_leq(area_kib(target), 16);
    cr_assert_leq(status_of(target, "RssShmem:"), 16);
}

Test(trail_sessions, idle_before_a_late_daemon_attaches_and_after_it_stops) {
    Child *target = serving();

    play(target, "intern=early");
    assert_idle(target);
    daemon_start(NULL);

    for (int64_t kib = 64; kib; kib = kib == 64 ? 1024 : kib == 1024 ? 4 : 0) {
        const char *session = attach(target, "--engine=trail", format("--buffer=%ldK", kib));

        assert_contains(notes_of(snapshot(session)), "no instrumented code has run");
        play(target, "span");
        assert_outline(calls_of(snapshot(session)), "span(early(leaf))");

        /* The newest event is the exit of work(), so the oldest step has lost its entry. */
        play(target, "work=100000");
        const TrailCalls *calls = calls_of(snapshot(session));
        size_t steps = (size_t)kib * KIB / sizeof(TrailEvent[4]);
        assert_count(calls, NULL, "leaf", steps);
        assert_count(calls, NULL, "step", steps - 1);
        cr_assert_geq(area_kib(target), kib);

        ok(ptctl("stop", session));
        assert_idle(target);
    }
}

Test(trail_sessions, the_hot_path_makes_no_system_call) {
    daemon_start(NULL);
    Child *idle = serving(), *target = serving();
    const char *session = attach(target, "--engine=trail");

    for (Child *const *each = (Child *[]){idle, target, NULL}; *each; each++) {
        play(*each, "intern=known");
        play(*each, "forbid_system_calls");
        play(*each, "work=20000");
        play(*each, "span=known");
    }
    const TrailCalls *calls = calls_of(snapshot(session));
    assert_count(calls, "step", "leaf", 20000);
    assert_count(calls, "known", "leaf", 1);
}

Test(trail_sessions, a_killed_daemon_leaves_no_program_recording) {
    Child *daemon = daemon_start(NULL), *target = serving();
    _cleanup_close_ int area = open(area_of(target), O_RDONLY | O_CLOEXEC);
    uint32_t state;

    attach(target, "--engine=trail", "--buffer=64K");
    kill(daemon->pid, SIGKILL);
    child_finish(daemon);

    /* A worker that was just being started can hold the lock for a moment longer. */
    cr_assert_eq(fcntl(area, F_OFD_SETLKW, &(struct flock){.l_type = F_RDLCK}), 0);
    cr_assert_eq(fcntl(area, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK}), 0);
    play(target, "work=1000");
    cr_assert_eq(pread(area, &state, sizeof(state), offsetof(TrailHeader, state)), sizeof(state));
    cr_assert_eq(state, 0);

    daemon_start(NULL);
    play(target, "work=1");
    assert_outline(calls_of(snapshot(format("%d", target->pid))), ONE_STEP);
}

static void assert_whole_steps(const char *recording) {
    const TrailCalls *calls = calls_of(recording);
    size_t steps = count_calls(calls, NULL, "step"), leaves = count_calls(calls, NULL, "leaf");
    size_t stretches = 2 + calls->gaps;

    assert_lacks(notes_of(recording), "overwritten");
    cr_assert_gt(steps, 0);
    cr_assert_eq(calls->all.count, steps + leaves + count_calls(calls, NULL, "spinner") +
                                       count_calls(calls, NULL, "spin") +
                                       count_calls(calls, NULL, "await_rounds"));
    cr_assert_leq(leaves - count_calls(calls, "step", "leaf"), stretches);
    cr_assert_leq(steps - count_calls(calls, "step", "leaf"), stretches);
}

Test(trail_sessions, snapshots_of_running_threads_have_no_torn_event) {
    daemon_start(NULL);
    Child *target = serving();
    const char *session = attach(target, "--engine=trail", "--buffer=16K");

    play(target, "spin");
    play(target, "spin");
    for (int i = 0; i < 25; i++) {
        play(target, "await_rounds=1000");
        assert_whole_steps(snapshot(session));
    }
}

/* The main thread's full ring makes the pause long, and the slow thread's ring remembers it. */
Test(trail_sessions, a_snapshot_marks_its_pause_in_the_next) {
    daemon_start(NULL);
    Child *target = serving();
    const char *session = attach(target, "--engine=trail"), *report;

    play(target, "work=40000");
    play(target, "spin=slowly");
    do {
        play(target, "await_rounds=2");
        report = ok(ptctl("report", snapshot(session)));
    } while (!strstr(report, "paused for an earlier snapshot"));
    assert_lacks(report, "damaged");
}

/* The test does what a snapshot does, so as to know which calls fall within the pause. */
Test(trail_sessions, calls_that_a_pause_hides_leave_a_gap) {
    daemon_start(NULL);
    Child *target = serving();
    const char *session = attach(target, "--engine=trail");
    _cleanup_close_ int area = open(area_of(target), O_RDWR | O_CLOEXEC);
    uint32_t state;

    play(target, "work=1");
    cr_assert_eq(calls_of(snapshot(session))->gaps, 0);
    cr_assert_eq(pread(area, &state, sizeof(state), 0), sizeof(state));
    cr_assert_eq(pwrite(area, &(uint32_t){state | TRAIL_PAUSED}, sizeof(state), 0), sizeof(state));
    play(target, "work=5");
    cr_assert_eq(pwrite(area, &state, sizeof(state), 0), sizeof(state));
    play(target, "work=1");

    const char *recording = snapshot(session);
    assert_outline(calls_of(recording), ONE_STEP " " ONE_STEP);
    cr_assert_eq(calls_of(recording)->gaps, 1);
    assert_contains(ok(ptctl("report", recording)), "paused for an earlier snapshot");
}

Test(trail_sessions, a_forked_child_has_an_area_of_its_own_and_the_names) {
    daemon_start(NULL);
    Child *family = child_start(ARGV(SCENES, "intern=inherited", "hand_over", "serve"));
    const char *child = child_read_line(family), *ready = child_read_line(family);

    cr_assert_str_eq(ready, "ready");
    const char *parents = attach(family, "--engine=trail");
    const char *childs = ok(ptctl("attach", child, "--engine=trail"));
    play(family, "span");
    assert_outline(calls_of(snapshot(childs)), "span(inherited(leaf))");
    assert_contains(notes_of(snapshot(parents)), "no instrumented code has run");
    ok(child_finish(family));
}

Test(trail_sessions, a_program_that_scribbles_spoils_only_its_own_recording) {
    daemon_start(NULL);
    Child *bystander = serving();
    const char *sound = attach(bystander, "--engine=trail");

    for (const char *const *what = ARGV("ring", "header"); *what; what++) {
        Child *target = serving();
        const char *session = attach(target, "--engine=trail");

        play(target, "work=100");
        play(target, format("scribble=%s", *what));
        play(target, "span=later");

        Result result = ptctl("snapshot", session);
        assert_contains(result.err, "overwritten libpttrail's memory");
        cr_assert_lt(count_calls(calls_of(ok(result)), NULL, "leaf"), 100);
        ok(ptctl("stop", session));
        ok(child_finish(target));
    }
    play(bystander, "work=1");
    assert_outline(calls_of(snapshot(sound)), ONE_STEP);

    Child *spoilt = target_start(ARGV(SCENES, "scribble=header", "serve"));
    assert_refused(ptctl("attach", format("%d", spoilt->pid), "--engine=trail"), 1, "overwritten");
}

/* A copy of the true area's header, in memory of the same size and name with these seals. */
static Result attach_to_imitation(const Child *model, int seals) {
    const char *script =
        format("import fcntl, os\n"
               "model = open('%s', 'rb')\n"
               "fd = os.dup2(os.memfd_create('" TRAIL_AREA_NAME "', os.MFD_ALLOW_SEALING), %d)\n"
               "os.write(fd, model.read(4096))\n"
               "os.pwrite(fd, os.getpid().to_bytes(4, 'little'), %zu)\n"
               "os.ftruncate(fd, os.fstat(model.fileno()).st_size)\n"
               "fcntl.fcntl(fd, fcntl.F_ADD_SEALS, %d)\n"
               "input('ready\\n')\n",
               area_of(model), TRAIL_FIRST_DESCRIPTOR, offsetof(TrailHeader, pid), seals);
    Child *imitation = target_start(ARGV("python3", "-c", script));

    return ptctl("attach", format("%d", imitation->pid), "--engine=trail");
}

Test(trail_sessions, only_memory_that_cannot_be_truncated_is_taken) {
    daemon_start(NULL);
    Child *target = serving();

    cr_assert(truncate(area_of(target), 0) < 0 && errno == EPERM);
    assert_refused(attach_to_imitation(target, F_SEAL_GROW | F_SEAL_SEAL), 1, "not sealed");
    ok(attach_to_imitation(target, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL));
}

typedef struct LockHolder {
    int area_fd, fault_fd;
    void *page;
    pthread_t thread;
} LockHolder;

static void *write_to_area(void *context) {
    const LockHolder *holder = context;

    return (void *)pwrite(holder->area_fd, holder->page, 1,
                          TRAIL_NAMES_OFFSET + TRAIL_NAMES_BYTES - 1);
}

/* A write keeps its file locked while it waits for the page that it is to copy. */
static void hold_lock(LockHolder *holder, const Child *target) {
    struct uffd_msg fault;

    holder->fault_fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
    if (holder->fault_fd < 0)
        cr_skip_test("needs userfaultfd: %s", strerror(errno));
    holder->area_fd = open(area_of(target), O_WRONLY | O_CLOEXEC);
    holder->page = mmap(NULL, 4 * KIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    struct uffdio_register range = {{(uintptr_t)holder->page, 4 * KIB},
                                    UFFDIO_REGISTER_MODE_MISSING};
    cr_assert_eq(ioctl(holder->fault_fd, UFFDIO_API, &(struct uffdio_api){UFFD_API}), 0);
    cr_assert_eq(ioctl(holder->fault_fd, UFFDIO_REGISTER, &range), 0);
    cr_assert_eq(pthread_create(&holder->thread, NULL, write_to_area, holder), 0);
    cr_assert_eq(read(holder->fault_fd, &fault, sizeof(fault)), sizeof(fault));
}

Test(trail_sessions, a_process_that_keeps_its_area_locked_stalls_nothing) {
    daemon_start("worker-timeout = 5s");
    Child *target = serving();
    const char *session = attach(target, "--engine=trail");
    LockHolder holder;

    play(target, "work=1");
    hold_lock(&holder, target);
    assert_outline(calls_of(snapshot(session)), ONE_STEP);
    ok(ptctl("stop", session));
    close(holder.fault_fd);
    pthread_join(holder.thread, NULL);
    close(holder.area_fd);
    play(target, "work=1");
}

static bool is_asleep_or_gone(pid_t pid) {
    Result stat = run("cat", format("/proc/%d/stat", pid));

    return stat.status != 0 || strstr(stat.out, ") S ");
}

/* So that the next job has to start one. A death before its greeting would cost the spawner too. */
static void kill_kept_workers(const Child *daemon) {
    pid_t spawner = spawner_of(daemon), worker;
    char *children = read_text(format("/proc/%d/task/%d/children", spawner, spawner));

    while ((worker = (pid_t)strtol(children, &children, 10)) > 0) {
        AWAIT(is_asleep_or_gone(worker));
        if (worker == strtol(history_workers(daemon), NULL, 10))
            continue; /* Its replacement would walk into the trap. */
        kill(worker, SIGKILL);
        AWAIT(kill(worker, 0) < 0);
    }
}

Test(trail_sessions, recording_resumes_after_a_worker_hangs_in_the_pause) {
    enum { ANSWER_TO_PAUSE = 5 };
    Child *daemon = daemon_start("worker-timeout = 4s"), *target = serving();
    const char *session = attach(target, "--engine=trail");
    bool has_hung = false;

    /* New code anywhere on the host can have the daemon start another worker first. */
    for (int attempt = 0; attempt < 8 && !has_hung; attempt++) {
        pid_t worker;

        snapshot(session);
        kill_kept_workers(daemon);

        Child *client = trap_ptctl(daemon, ANSWER_TO_PAUSE, &worker, "snapshot", session);
        if (worker)
            trap_await_death(worker);
        has_hung = strstr(child_finish(client).err, "no answer within 4 s (worker-timeout)");
    }
    cr_assert(has_hung);

    play(target, "work=1");
    assert_outline(calls_of(snapshot(session)), ONE_STEP);
}

Test(trail_sessions, a_program_that_closes_the_descriptor_is_told_of) {
    const char *usurp = format("usurp=%s", scratch("own"));

    daemon_start(NULL);
    Child *early = target_start(ARGV(SCENES, usurp, "serve")), *late = serving();
    assert_refused(ptctl("attach", format("%d", early->pid), "--engine=trail"), 1,
                   "closed libpttrail's descriptor");

    const char *session = attach(late, "--engine=trail");
    play(late, usurp);
    play(late, "threads=4");

    const char *recording = snapshot(session);
    assert_outline(calls_of(recording), "usurp threads");
    assert_contains(notes_of(recording),
                    "4 of the threads are not recorded: the program has closed");
    cr_assert_eq(read_file(scratch("own")).size, 0);
}

static json_object *the_session(void) {
    return json_at(parse_json(ok(ptctl("list", "--json"))), "/sessions/0");
}

/* Each request ends up in one of the two counts. */
static void ask(Child *target, const char *reason, int64_t snapshots, int64_t suppressed) {
    json_object *session;

    play(target, format("ask=%s", reason));
    do
        session = the_session();
    while (int_at(session, "/snapshots") + int_at(session, "/suppressed") < snapshots + suppressed);
    cr_assert_eq(int_at(session, "/snapshots"), snapshots);
    cr_assert_eq(int_at(session, "/suppressed"), suppressed);
}

static const char *recording_for(const char *reason) {
    char *path = ok(run("grep", "-rl", "--include=manifest.json", reason, scratch("store")));

    *strrchr(path, '/') = '\0';
    return path;
}

Test(trail_sessions, a_program_asks_for_snapshots_within_the_interval) {
    daemon_start(NULL);
    Child *target = serving();

    play(target, "ask=unheard");
    attach(target, "--engine=trail", "--min-interval=1000s");
    play(target, "work=1");
    ask(target, "too slow", 1, 0);
    ask(target, "again", 1, 1);
    ask(target, "and again", 1, 2);

    json_object *manifest = manifest_of(recording_for("too slow"));
    cr_assert_str_eq(text_at(manifest, "/reason"), "too slow");
    cr_assert_str_eq(text_at(manifest, "/trigger/kind"), "program");
    cr_assert_eq(int_at(manifest, "/trigger/tid"), target->pid);
    assert_outline(calls_of(recording_for("too slow")), ONE_STEP " ask");
}

Test(trail_sessions, a_program_gets_no_more_snapshots_than_the_most) {
    daemon_start(NULL);
    Child *target = serving();

    attach(target, "--engine=trail", "--min-interval=1ns", "--max-snapshots=2");
    ask(target, "first", 1, 0);
    ask(target, "second", 2, 0);
    ask(target, "third", 2, 1);
}

Test(trail_sessions, a_request_just_before_the_exit_is_heard) {
    daemon_start(NULL);
    ok(ptctl("run", "--engine=trail", SCENES, "work=1", "ask=dying wish"));
    assert_outline(calls_of(recording_for("dying wish")), ONE_STEP " ask");
}

static const char *engines_of(const char *recording) {
    return json_object_to_json_string_ext(json_at(manifest_of(recording), "/engines"), 0);
}

Test(trail_sessions, auto_takes_trail_for_a_program_that_has_it) {
    if (access("/sys/bus/event_source/devices/intel_pt", F_OK) == 0)
        cr_skip_test("this machine has Intel PT, which comes first");

    daemon_start(NULL);
    Child *plain = target_start(ARGV(program("stacks")));
    cr_assert_str_eq(engines_of(snapshot(attach(serving()))), "[\"trail\"]");
    cr_assert_str_eq(engines_of(ok(ptctl("run", SCENES, "work=1"))), "[\"trail\"]");
    assert_refused(ptctl("attach", format("%d", plain->pid), "--engine=trail"), 1,
                   "not built with libpttrail");
    cr_assert_str_eq(engines_of(snapshot(attach(plain))), "[\"sample\"]");
}

Test(trail_sessions, trail_and_sample_together) {
    daemon_start(NULL);
    json_object *report = report_of(
        ok(ptctl("run", "--engine=trail,sample", "--frequency=999", SCENES, "work=1000000")));
    json_object *functions = json_at(report, "/functions");

    cr_assert_eq(length_at(report, "/engines"), 2);
    cr_assert_gt(int_at(json_find(functions, "engine", "trail"), "/slices"), 0);
    cr_assert_gt(int_at(json_find(functions, "engine", "sample"), "/samples"), 0);
}

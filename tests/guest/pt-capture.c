/* What the pt engine captures, from attach to decoded calls. */
#include <sched.h>

#include "tests/guest/puppet/rehearsal.h"
#include "tests/guest/support/puppet.h"
#include "tests/guest/support/scene-stream.h"
#include "tests/guest/support/stream.h"

GUEST_SUITE(pt_capture);

#define RING_TEXT "8K"
enum { RING_SIZE = 8 * KIB };

/* The puppet's threads from 1 on, each with the stream of its namesake in the rehearsal. */
typedef struct Cast {
    Puppet puppet;
    pid_t tids[REHEARSAL_THREADS];
    Stream *streams[REHEARSAL_THREADS];
} Cast;

static Cast cast_start(const char *user) {
    Cast cast = {puppet_start(user, STATIC_PUPPET)};

    for (unsigned i = 0; i < REHEARSAL_THREADS; i++) {
        cast.tids[i] = puppet_do(&cast.puppet, VERB_START_THREAD).tid;
        cast.streams[i] = stream_load(i + 1);
    }
    return cast;
}

static void cast_perform(Cast *cast, size_t bytes) {
    for (unsigned i = 0; i < REHEARSAL_THREADS; i++)
        puppet_feed(&cast->puppet, i + 1, stream_take(cast->streams[i], bytes));
}

static void assert_true_calls(const Cast *cast, const char *recording) {
    json_object *events = events_as(ALICE, recording);

    for (unsigned i = 0; i < REHEARSAL_THREADS; i++)
        stream_assert_decoded(cast->streams[i], RING_SIZE, events, cast->tids[i]);
}

Test(pt_capture, gives_the_true_calls_before_and_after_the_ring_wraps_and_after_exit) {
    Cast cast = cast_start(ALICE);
    const char *session = attach_pt(ALICE, &cast.puppet, "--buffer", RING_TEXT);

    cast_perform(&cast, RING_SIZE / 2);
    assert_true_calls(&cast, snapshot_as(ALICE, session));

    cast_perform(&cast, RING_SIZE * 2);
    assert_true_calls(&cast, snapshot_as(ALICE, session));

    /* This leaves the pause for the last snapshot in the middle of the ring. */
    cast_perform(&cast, RING_SIZE / 2);
    puppet_exit(&cast.puppet);

    const char *recording = snapshot_as(ALICE, session);
    assert_true_calls(&cast, recording);
    cr_assert_gt(int_at(manifest_of(recording), "/process/exitNs"), 0);
}

/* The kernel publishes a ring's head only when the event stops, and this thread never rests. */
Test(pt_capture, holds_the_latest_bytes_of_a_thread_that_stays_on_its_cpu) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);
    const char *session = attach_pt(ALICE, &puppet);
    Answer answer = puppet_do(&puppet, VERB_DESCRIBE);

    puppet_do(&puppet, VERB_STAY_AWAKE);
    cr_assert_eq(sched_setscheduler(puppet.pid, SCHED_FIFO, &(struct sched_param){1}), 0);
    Bytes fed = stream_of_scene(puppet.pid, &answer);
    puppet_feed(&puppet, 0, fed);

    const char *recording = snapshot_as(ALICE, session);
    puppet_exit(&puppet);

    /* A stale head would put them first, as the oldest. */
    Bytes ring = ring_in(recording, puppet.pid);
    cr_assert_geq(ring.size, fed.size);
    cr_assert_arr_eq(ring.data + ring.size - fed.size, fed.data, fed.size);
    assert_calls(events_as(ALICE, recording), puppet.pid, STATIC_SCENE);
}

Test(pt_capture, covers_a_later_thread) {
    Puppet puppet = puppet_start(ALICE, DYNAMIC_PUPPET);
    const char *session = attach_pt(ALICE, &puppet);
    pid_t tid = puppet_do(&puppet, VERB_START_THREAD).tid;

    puppet_await_tracing(&puppet, 1);
    puppet_play(&puppet, 1);

    json_object *events = events_as(ALICE, snapshot_as(ALICE, session));
    assert_calls(events, tid, DYNAMIC_SCENE);
    assert_calls(events, puppet.pid, "");
}

Test(pt_capture, follows_dlopen_in_any_thread) {
    Puppet puppet = puppet_start(ALICE, DYNAMIC_PUPPET);

    puppet_do(&puppet, VERB_START_THREAD);
    const char *session = attach_pt(ALICE, &puppet);
    puppet_play(&puppet, 0);
    puppet_do(&puppet, VERB_DLOPEN, .thread = 1, .path = SCENE_LIBRARY);
    puppet_play(&puppet, 0);

    assert_calls(events_as(ALICE, snapshot_as(ALICE, session)), puppet.pid,
                 DYNAMIC_SCENE " " LIBRARY_SCENE);
}

/* The scene's library, with its function under another name. */
static const char *other_library(void) {
    Bytes bytes = read_file(SCENE_LIBRARY);
    const char *old = "library_act", *new = "another_act";

    for (void *at; (at = memmem(bytes.data, bytes.size, old, strlen(old)));)
        memcpy(at, new, strlen(old));
    write_file("/opt/tests/libother.so", bytes.data, bytes.size);
    return "/opt/tests/libother.so";
}

Test(pt_capture, follows_a_library_from_before_attach_and_its_successor_at_that_address) {
    Puppet puppet = puppet_start(ALICE, DYNAMIC_PUPPET);
    Scene first = puppet_do(&puppet, VERB_DLOPEN, .path = SCENE_LIBRARY).scene;
    const char *session = attach_pt(ALICE, &puppet);
    Order load_other = {VERB_DLOPEN};

    snprintf(load_other.path, sizeof(load_other.path), "%s", other_library());
    puppet_play(&puppet, 0);
    puppet_do(&puppet, VERB_DLCLOSE);
    cr_assert_eq(puppet_obey(&puppet, &load_other).scene.act, first.act);
    puppet_play(&puppet, 0);

    assert_calls(events_as(ALICE, snapshot_as(ALICE, session)), puppet.pid,
                 LIBRARY_SCENE " another_act another_act");
}

static void install_app(const char *program) {
    ok(run("install", program, scratch("app.new")));
    cr_assert_eq(rename(scratch("app.new"), scratch("app")), 0);
}

Test(pt_capture, decodes_with_the_binary_that_ran_though_it_was_replaced) {
    install_app(STATIC_PUPPET);
    Puppet early = puppet_start(ALICE, scratch("app")), late = puppet_start(ALICE, scratch("app"));
    const char *early_session = attach_pt(ALICE, &early);

    install_app(DYNAMIC_PUPPET);
    puppet_play(&early, 0);
    puppet_exit(&early);
    assert_calls(events_as(ALICE, snapshot_as(ALICE, early_session)), early.pid, STATIC_SCENE);

    const char *late_session = attach_pt(ALICE, &late);
    puppet_play(&late, 0);
    assert_calls(events_as(ALICE, snapshot_as(ALICE, late_session)), late.pid, STATIC_SCENE);
}

Test(pt_capture, follows_exec) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);
    const char *session = attach_pt(ALICE, &puppet);

    puppet_play(&puppet, 0);
    puppet_do(&puppet, VERB_EXEC, .path = DYNAMIC_PUPPET);
    puppet_await_tracing(&puppet, 0);
    puppet_play(&puppet, 0);

    assert_calls(events_as(ALICE, snapshot_as(ALICE, session)), puppet.pid,
                 STATIC_SCENE " " DYNAMIC_SCENE);
}

/* Outside the container, the same path is another program. */
static void assert_named_in_container(const char *const *argv) {
    Puppet puppet = puppet_start_in_container(argv);
    const char *session = attach_pt(ALICE, &puppet);

    cr_assert_eq(puppet_play(&puppet, 0).tid, 1);
    assert_calls(events_as(ALICE, snapshot_as(ALICE, session)), puppet.pid, STATIC_SCENE);
}

/* Returns a script that hides a decoy under the real puppet, and then executes its arguments. */
static const char *container_script(void) {
    return format("mount -t tmpfs none %s && cp " STATIC_PUPPET " %s && exec \"$@\"",
                  scratch("box"), scratch("box/app"));
}

static const char *place_decoy(void) {
    ok(run("install", "-D", DYNAMIC_PUPPET, scratch("box/app")));
    return scratch("box/app");
}

Test(pt_capture, names_a_target_in_a_container) {
    const char *app = place_decoy();

    assert_named_in_container(ARGV(UNSHARE, "sh", "-c", container_script(), "sh", AS(ALICE), app));
}

Test(pt_capture, names_a_target_in_a_rootless_container) {
    const char *app = place_decoy();

    assert_named_in_container(
        ARGV(AS(ALICE), UNSHARE, "--map-root-user", "sh", "-c", container_script(), "sh", app));
}

enum { SESSIONS = 200, ROUNDS = 3, WORDS_PER_ROUND = 512 };

/* No word of one puppet's bytes is in another's. There are enough to wrap the ring. */
typedef struct Pattern {
    uint64_t words[ROUNDS][WORDS_PER_ROUND];
} Pattern;

static void pattern_fill(Pattern *pattern, pid_t pid) {
    for (size_t round = 0; round < ROUNDS; round++)
        for (size_t i = 0; i < WORDS_PER_ROUND; i++)
            pattern->words[round][i] = (uint64_t)pid << 32 | (round * WORDS_PER_ROUND + i + 1);
}

static void attach_all(const char *user, const Puppet *puppets, size_t count) {
    const char *argv[SESSIONS + 16] = {AS(user),      PTCTL,      "attach",
                                       "--engine=pt", "--buffer", RING_TEXT};
    size_t n = 0;

    while (argv[n])
        n++;
    for (size_t i = 0; i < count; i++)
        argv[n++] = puppets[i].pid_text;
    ok(run_argv(argv));
}

static void assert_own_bytes(char *recordings, const Puppet *puppets, size_t count) {
    bool seen[SESSIONS] = {0};

    for (size_t n = 0; n < count; n++) {
        const char *recording = strsep(&recordings, "\n");
        cr_assert(recording, "only %zu recordings", n);

        pid_t pid = (pid_t)int_at(manifest_of(recording), "/process/pid");
        size_t i = 0;
        while (i < count && puppets[i].pid != pid)
            i++;
        cr_assert(i < count && !seen[i], "unexpected %s", recording);
        seen[i] = true;

        Bytes ring = ring_in(recording, pid);
        Pattern pattern;
        pattern_fill(&pattern, pid);
        cr_assert_eq(ring.size, RING_SIZE);
        cr_assert_arr_eq(ring.data, (uint8_t *)&pattern + sizeof(pattern) - RING_SIZE, RING_SIZE,
                         "%s holds the wrong bytes", recording);
    }
    cr_assert_null(recordings, "too many recordings: %s", recordings);
}

Test(pt_capture, keeps_two_hundred_sessions_of_two_users_apart, .timeout = 600) {
    enum { EACH = SESSIONS / 2 };
    static Pattern patterns[SESSIONS];
    Puppet puppets[SESSIONS];

    for (size_t i = 0; i < SESSIONS; i++) {
        puppets[i] = puppet_launch(ARGV(AS(i < EACH ? ALICE : BOB), STATIC_PUPPET));
        pattern_fill(&patterns[i], puppets[i].pid);
    }
    for (size_t i = 0; i < SESSIONS; i++)
        puppet_answer(&puppets[i]);
    attach_all(ALICE, puppets, EACH);
    attach_all(BOB, puppets + EACH, EACH);

    for (size_t round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < SESSIONS; i++)
            puppet_begin_feed(
                &puppets[i], 0,
                (Bytes){(uint8_t *)patterns[i].words[round], sizeof(patterns[i].words[round])});
        for (size_t i = 0; i < SESSIONS; i++)
            puppet_answer(&puppets[i]);
    }

    Child *alice = child_start(ARGV(AS(ALICE), PTCTL, "snapshot", "--all"));
    Child *bob = child_start(ARGV(AS(BOB), PTCTL, "snapshot", "--all"));
    assert_own_bytes(ok(child_finish(alice)), puppets, EACH);
    assert_own_bytes(ok(child_finish(bob)), puppets + EACH, EACH);
}

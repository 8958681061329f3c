/* Many seeded rounds of work, with something dying in each. */
#include <signal.h>

#include "common/io.h"
#include "tests/system/peer.h"
#include "tests/system/stored.h"
#include "tests/system/triggering.h"

SUITE(endurance);

/* The limits are so low that a charge which is never given back ends the soak. */
Test(endurance, a_short_soak_ends_with_what_it_began_with) {
    daemon_start("max-sessions = 32\nmax-threads = 48\nmax-connections = 24\nmax-workers = 6\n"
                 "max-ring-memory = 16M\nmax-snapshot-memory = 4M\nmax-queued-replies = 32K\n"
                 "max-store-size = 24M");

    Result result = run(build_path("tests/bench/bench-soak"), scratch("control.sock"), "150");
    cr_assert_eq(result.status, 0, "%s%s", result.out, result.err);
}

enum { KILLS = 200, TARGETS = 3, PROBED = 0, LONGEST_PAUSE_US = 4000, LONGEST_START_US = 30000 };

/* Requests remove none of the last few, or a slow machine would leave nothing to meddle with. */
enum { SPARED_RECORDINGS = 3 };

/* What a client may count on, from the answers that it got. */
typedef enum Promise { PROMISED_ABSENT, PROMISED_PRESENT, UNANSWERED } Promise;

typedef struct Trial {
    unsigned short seed[3];
    Child *targets[TARGETS];
    Promise sessions[TARGETS];
    ARRAY(const char *) recordings; /* Acknowledged, and not asked to be removed. */
    unsigned answered, cut_off, meddlings;
} Trial;

typedef enum Verb { VERB_SNAPSHOT, VERB_ATTACH, VERB_STOP, VERB_REMOVE } Verb;

typedef struct Request {
    Verb verb;
    const char *recording;
    Peer *peer;
} Request;

static unsigned below(Trial *trial, size_t bound) {
    return (unsigned)((size_t)nrand48(trial->seed) % bound);
}

/* The kernel is slow to remove probes, so the session that has them is mostly stopped. */
static Verb choose_verb(Trial *trial, size_t target) {
    if (trial->sessions[target] == PROMISED_PRESENT)
        return below(trial, target == PROBED ? 2 : 5) == 0 ? VERB_STOP : VERB_SNAPSHOT;
    return target != PROBED || below(trial, 12) == 0 ? VERB_ATTACH : VERB_REMOVE;
}

static Request send_request(Trial *trial, size_t target) {
    Request request = {choose_verb(trial, target), "none", dial()};
    pid_t pid = trial->targets[target]->pid;
    const char *trigger = target == PROBED && geteuid() == 0 ? "\"plain\"" : "";

    if (request.verb == VERB_ATTACH || request.verb == VERB_STOP)
        trial->sessions[target] = UNANSWERED;
    if (request.verb == VERB_REMOVE && trial->recordings.count > SPARED_RECORDINGS) {
        request.recording = trial->recordings.items[0];
        assert_whole(request.recording);
        ARRAY_REMOVE(&trial->recordings, 0, 1);
    }

    const char *calls[] = {
        [VERB_SNAPSHOT] = format(CALL("Snapshot", WITH("\"pid\":%d")), pid),
        [VERB_ATTACH] = format(CALL("Attach", WITH("\"pid\":%d,\"onCall\":[%s]")), pid, trigger),
        [VERB_STOP] = format(CALL("Stop", WITH("\"pid\":%d")), pid),
        [VERB_REMOVE] = format(CALL("Remove", WITH("\"recording\":\"%s\"")), request.recording),
    };
    say(request.peer, calls[request.verb]);
    return request;
}

static void take_answer(Trial *trial, size_t target, const Request *request) {
    json_object *reply = try_to_hear(request->peer);

    hang_up(request->peer);
    trial->answered += reply != NULL;
    trial->cut_off += reply == NULL;
    if (!reply)
        return;

    if (request->verb == VERB_REMOVE) {
        cr_assert_not(exists(request->recording), "%s", json_to_line(reply));
        return;
    }
    assert_lacks(json_to_line(reply), "\"message\"");
    if (request->verb == VERB_SNAPSHOT)
        cr_assert_geq(
            ARRAY_PUSH(&trial->recordings, text_at(reply, "/parameters/recordings/0/path")), 0);
    else
        trial->sessions[target] = request->verb == VERB_ATTACH ? PROMISED_PRESENT : PROMISED_ABSENT;
}

static void check_sessions(Trial *trial) {
    Peer *peer = dial();
    json_object *sessions = json_at(ask(peer, CALL("List", "")), "/parameters/sessions");

    hang_up(peer);
    for (size_t i = 0; i < TARGETS; i++) {
        Promise found = json_find(sessions, "pid", format("%d", trial->targets[i]->pid))
                            ? PROMISED_PRESENT
                            : PROMISED_ABSENT;

        cr_assert(trial->sessions[i] == UNANSWERED || trial->sessions[i] == found,
                  "session %zu is %s", i, found ? "back" : "lost");
        trial->sessions[i] = found;
    }
}

static void check_store(Trial *trial) {
    _cleanup_(closedirp) DIR *user_dir = opendir(stored_path(""));

    ARRAY_FOREACH(recording, &trial->recordings)
        cr_assert(exists(*recording), "%s is lost", *recording);
    for (const char *name; user_dir && (name = dir_next(user_dir));)
        if (*name != '.')
            assert_whole(stored_path(name));
}

/* As an operator might, beside the daemon's work. A renamed recording must last like any other. */
static void meddle(Trial *trial) {
    enum { DELETE, MOVE_OUT, RENAME, WAYS };
    unsigned way = below(trial, 4 * WAYS);

    /* One always stays, to be checked at the end. */
    if (way >= WAYS || trial->recordings.count <= 1)
        return;

    size_t index = below(trial, trial->recordings.count);
    const char *path = trial->recordings.items[index], *name = format("%u", trial->meddlings++);
    const char *target = way == RENAME ? stored_path(name) : scratch(format("moved-%s", name));

    assert_whole(path);
    cr_assert_eq(way == DELETE ? remove_tree_at(AT_FDCWD, path) : rename(path, target), 0);
    trial->recordings.items[index] = target;
    if (way != RENAME)
        ARRAY_REMOVE(&trial->recordings, index, 1);
}

static void kill_after(Trial *trial, Child *daemon, unsigned longest_us) {
    usleep(below(trial, longest_us));
    kill(daemon->pid, SIGKILL);
    cr_assert_eq(child_finish(daemon).status, 128 + SIGKILL);
}

/* Some answers are waited for, so that a slow machine gets as far as a fast one. */
static void kill_at_work(Trial *trial) {
    Child *daemon = daemon_start("hooks = no"); /* It then starts far sooner. */
    Request requests[TARGETS];
    size_t first = below(trial, TARGETS), awaited = below(trial, TARGETS), n = 0;

    check_sessions(trial);
    for (size_t i = 0; i < TARGETS; i++)
        requests[i] = send_request(trial, i);
    meddle(trial);
    for (; n < awaited; n++)
        take_answer(trial, (first + n) % TARGETS, &requests[(first + n) % TARGETS]);
    kill_after(trial, daemon, LONGEST_PAUSE_US);
    for (; n < TARGETS; n++)
        take_answer(trial, (first + n) % TARGETS, &requests[(first + n) % TARGETS]);
}

Test(endurance, two_hundred_kills_lose_nothing_that_was_acknowledged) {
    Trial trial = {.seed = {4, 5, 6}};

    for (size_t i = 0; i < TARGETS; i++)
        trial.targets[i] = target_start(ARGV(program("incidents")));

    for (int round = 0; round < KILLS; round++) {
        if (round % 4 == 3)
            kill_after(&trial, daemon_launch(), LONGEST_START_US);
        else
            kill_at_work(&trial);

        if (round % 10 == 9)
            check_store(&trial);
        cr_assert_eq(count_probes(trial.targets[PROBED]), 0);
        for (size_t i = 0; i < TARGETS; i++)
            assert_lacks(read_text(format("/proc/%d/stat", trial.targets[i]->pid)), ") T");
    }
    cr_log_info("%u answered, %u cut off, %zu recordings", trial.answered, trial.cut_off,
                stored_count("*"));
    cr_assert(trial.answered > 0 && trial.cut_off > 0 && trial.meddlings > 0 &&
              trial.recordings.count > 0);

    daemon_start(NULL);
    check_sessions(&trial);
    for (size_t i = 0; i < TARGETS; i++) {
        if (trial.sessions[i] == PROMISED_ABSENT)
            attach(trial.targets[i]);
        trial.sessions[i] = PROMISED_ABSENT;
    }
    ok(ptctl("stop", "--all"));
    check_sessions(&trial);
    check_store(&trial);
    cr_assert_eq(
        stored_count(".draft-*") + stored_count(".held-*") + stored_count("../.sessions/*"), 0);
    json_object *left = json_at(parse_json(ok(ptctl("recordings", "--json"))), "/recordings");
    for (size_t i = 0; i < json_object_array_length(left); i++)
        ok(ptctl("rm", text_at(left, format("/%zu/path", i))));
    cr_assert_eq(stored_count("*") + stored_count(".images/*"), 0);
    for (size_t i = 0; i < TARGETS; i++) {
        puppet_do(trial.targets[i], "plain 0");
        ok(child_finish(trial.targets[i]));
    }
    array_clear(&trial.recordings);
}

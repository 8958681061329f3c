/* The daemon under a thousand sessions. */
#include "tests/bench/subject.h"

#define RING_BYTES (64 * KIB)

enum { MANY = 1000, FEW = MANY / 10, MANY_THREADS = 500, IDLE_SECONDS = 3 };

static void snapshot_all(Subject *subject, size_t expected) {
    BatchReply reply = subject_snapshot(&subject->client, 0);

    if (reply.recordings.count != expected)
        die("%zu recordings of %zu sessions", reply.recordings.count, expected);
    stop_reply_clear(&reply);
}

typedef struct Round {
    double attach_ms, snapshot_ms, stop_ms;
    double memory_kib;
} Round;

static Round attach_all(Subject *subject, const pid_t *pids, size_t count) {
    subject_await_idle(subject);
    uint64_t before_kib = subject_status(subject, "RssAnon", false);
    double start_ms = now_ms();

    for (size_t i = 0; i < count; i++)
        subject_attach(subject, pids[i], RING_BYTES);

    Round round = {now_ms() - start_ms};
    subject_await_idle(subject);
    round.memory_kib = (double)(subject_status(subject, "RssAnon", false) - before_kib);
    return round;
}

static Round measure_round(const pid_t *pids, size_t count) {
    Subject subject = subject_start();
    Round round = attach_all(&subject, pids, count);

    double start_ms = now_ms();
    snapshot_all(&subject, count);
    round.snapshot_ms = now_ms() - start_ms;
    subject_detach(&subject, 0);
    round.stop_ms = now_ms() - start_ms - round.snapshot_ms;
    subject_stop(&subject);
    return round;
}

static void measure_growth(const pid_t *pids) {
    enum { ROUNDS = 3 };
    const size_t counts[] = {FEW, MANY};
    Figures times[2] = {0}, memory[2] = {0};

    for (int i = 0; i < 2 * ROUNDS; i++) {
        Round round = measure_round(pids, counts[i % 2]);

        printf("%4zu sessions: attach %.0f ms, snapshot %.0f ms, stop %.0f ms\n", counts[i % 2],
               round.attach_ms, round.snapshot_ms, round.stop_ms);
        figures_add(&times[i % 2], round.attach_ms + round.snapshot_ms + round.stop_ms);
        figures_add(&memory[i % 2], round.memory_kib);
    }

    double few_ms = figures_quantile(&times[0], 0.5), many_ms = figures_quantile(&times[1], 0.5);
    double few_kib = figures_quantile(&memory[0], 0.5),
           many_kib = figures_quantile(&memory[1], 0.5);
    expect_at_most(32, many_kib / MANY, "KiB of the daemon's own memory for each idle session");
    expect_at_most(11, many_ms / few_ms, "ten times the sessions: %.0f ms / %.0f ms", many_ms,
                   few_ms);
    expect_at_most(11, many_kib / few_kib, "ten times the sessions: %.0f KiB / %.0f KiB", many_kib,
                   few_kib);
}

static void measure_load(const pid_t *pids) {
    Subject subject = subject_start();
    pid_t threaded = fork_target(sleep_for_ever, NULL, MANY_THREADS);
    Pinger pinger;

    subject_attach(&subject, threaded, RING_BYTES);
    attach_all(&subject, pids, MANY);

    uint64_t wakeups = subject_status(&subject, "voluntary_ctxt_switches", true);
    sleep(IDLE_SECONDS);
    wakeups = subject_status(&subject, "voluntary_ctxt_switches", true) - wakeups;
    expect_at_most(0, (double)wakeups, "wakeups in %d s of %d idle sessions", IDLE_SECONDS,
                   MANY + 1);

    pinger_start(&pinger);
    sleep(1);
    double idle_ms = pinger_finish_p99(&pinger);

    pinger_start(&pinger);
    snapshot_all(&subject, MANY + 1);
    double loaded_ms = pinger_finish_p99(&pinger);
    expect_at_most(MAX(10, 5 * idle_ms), loaded_ms,
                   "ms, 99th percentile of a call while all are snapshotted; %.2f ms when idle",
                   idle_ms);

    end_target(threaded);
    subject_stop(&subject);
}

int main(void) {
    pid_t pids[MANY];

    for (size_t i = 0; i < MANY; i++)
        pids[i] = fork_target(sleep_for_ever, NULL, 1);
    measure_load(pids);
    measure_growth(pids);
    for (size_t i = 0; i < MANY; i++)
        end_target(pids[i]);
    return verdict();
}

/* What one session costs: to attach, to snapshot, and to the process that it records. */
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/io.h"
#include "common/text.h"
#include "tests/bench/subject.h"

#define RING_BYTES (4 * MIB)

enum { ROUNDS = 21 };

/* perf acknowledges a command once it has enabled its events. */
static double perf_attach_ms(const Subject *subject, pid_t target) {
    int control[2], answer[2];
    char acknowledgement[4];
    pid_t pid;

    if (pipe(control) < 0 || pipe(answer) < 0 || write_all(control[1], "enable\n", 7) < 0)
        die("cannot make a pipe");

    const char *const *argv =
        ARGV("perf", "record", "--quiet", "--no-buildid", "--no-bpf-event", "-e", "cpu-clock", "-D",
             "-1", "--control", format("fd:%d,%d", control[0], answer[1]), "-p",
             format("%d", target), "-o", format("%s/perf.data", subject->directory));
    double start_ms = now_ms();
    if (posix_spawnp(&pid, "perf", NULL, NULL, (char *const *)argv, environ) != 0 ||
        close(answer[1]) < 0 ||
        read_all(answer[0], acknowledgement, sizeof(acknowledgement)) != sizeof(acknowledgement))
        die("perf record failed");

    double ms = now_ms() - start_ms;
    end_target(pid);
    close(control[0]);
    close(control[1]);
    close(answer[0]);
    return ms;
}

static void measure_attach(Subject *subject) {
    pid_t target = fork_target(sleep_for_ever, NULL, 1);
    Figures ours = {0}, perfs = {0};

    for (int round = 0; round < ROUNDS; round++) {
        figures_add(&ours, run_command(ARGV(built("client/ptctl/ptctl"), "attach", "--engine",
                                            "sample", format("%d", target)))
                               .ms);
        subject_detach(subject, target);
        figures_add(&perfs, perf_attach_ms(subject, target));
    }
    expect_at_most(10, figures_quantile(&ours, 0.5),
                   "ms for the command ptctl attach; perf record -p is recording after %.1f ms",
                   figures_quantile(&perfs, 0.5));
    end_target(target);
}

typedef struct Work {
    atomic_bool resting;
    _Atomic uint64_t done;
} Work;

static Work *new_work(void) {
    Work *work =
        mmap(NULL, sizeof(Work), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (work == MAP_FAILED)
        die("out of memory");
    return work;
}

static void *keep_busy(void *argument) {
    for (Work *work = argument; !work->resting; work->done++)
        for (uint64_t i = 0, value = 1; i < 10000; i++)
            __asm__ volatile("" : "=r"(value) : "0"(value * 3 + i));
    return sleep_for_ever(NULL);
}

static double copy_ms(size_t bytes) {
    if (bytes == 0)
        die("the recording is empty");

    _cleanup_free_ char *from = malloc(bytes), *to = malloc(bytes);

    if (!from || !to)
        die("out of memory");
    memset(from, 1, bytes);
    memset(to, 2, bytes);
    __asm__ volatile("" : : "r"(from), "r"(to) : "memory");

    double start_ms = now_ms();
    memcpy(to, from, bytes);
    __asm__ volatile("" : : "r"(to) : "memory");
    return now_ms() - start_ms;
}

typedef struct Written {
    double ms;
    double paused_ms;
    size_t bytes;
    size_t new_binaries;
} Written;

/* A binary that is stored once has a link from the store, and one from each recording. */
static Written take_snapshot(Subject *subject, pid_t target, nlink_t earlier_recordings) {
    _cleanup_(manifest_clear) Manifest manifest = {0};
    double start_ms = now_ms();
    _cleanup_(stop_reply_clear) BatchReply reply = subject_snapshot(&subject->client, target);
    Written written = {now_ms() - start_ms};
    struct stat status;
    Error error;

    _cleanup_close_ int fd = open(reply.recordings.items[0].path, O_RDONLY | O_CLOEXEC);
    if (manifest_load(fd, &manifest, &error) < 0)
        die("%s", error.text);

    written.paused_ms = (double)manifest.paused_ns / (double)NS_PER_MS;
    ARRAY_FOREACH(file, &manifest.files)
        if (!skip_prefix(file->path, IMAGES_DIRECTORY))
            written.bytes += file->size;
        else if (fstatat(fd, file->path, &status, 0) < 0 ||
                 status.st_nlink < earlier_recordings + 2)
            written.new_binaries++;
    return written;
}

static void measure_snapshots(Subject *subject, unsigned threads) {
    Figures pauses = {0}, copies = {0}, snapshots = {0}, writes = {0};
    Work *work = new_work();
    pid_t target = fork_target(keep_busy, work, threads);
    size_t new_binaries = 0;
    Written written;

    subject_attach(subject, target, RING_BYTES);
    do {
        sleep(1);
        written = take_snapshot(subject, target, 0);
    } while (written.bytes < threads * RING_BYTES);
    work->resting = true;

    for (int round = 0; round < ROUNDS; round++) {
        written = take_snapshot(subject, target, (nlink_t)round + 1);
        new_binaries += written.new_binaries;
        figures_add(&pauses, written.paused_ms);
        figures_add(&snapshots, written.ms);
        figures_add(&copies, copy_ms(written.bytes));
        figures_add(&writes, subject_write_ms(subject, written.bytes));
    }

    double copy = figures_quantile(&copies, 0.5), snapshot = figures_quantile(&snapshots, 0.5);
    double write = figures_quantile(&writes, 0.5);
    printf("%u thread%s, %.1f MiB in full rings:\n", threads, threads == 1 ? "" : "s",
           (double)written.bytes / MIB);
    expect_at_most(2 * copy + 0.1 * threads, figures_quantile(&pauses, 0.5),
                   "ms of pause; memcpy takes %.2f ms", copy);
    expect_at_most(2, snapshot / write,
                   "a repeat snapshot: %.1f ms / %.1f ms to write and sync one file", snapshot,
                   write);
    expect_at_most(0, (double)new_binaries, "binaries stored again");
    subject_detach(subject, target);
    end_target(target);
}

static double work_rate(Work *work) {
    enum { SPELL_US = 200000 };
    uint64_t before = work->done;
    double start_ms = now_ms();

    usleep(SPELL_US);
    return (double)(work->done - before) / (now_ms() - start_ms);
}

static void measure_slowdown(Subject *subject) {
    Work *work = new_work();
    pid_t target = fork_target(keep_busy, work, 1);
    Figures slowdowns = {0};

    for (int round = 0; round < 2 * ROUNDS; round++) {
        double plain = work_rate(work);

        subject_attach(subject, target, 0);
        usleep(20000); /* Past the copying of its binaries, which happens once. */
        figures_add(&slowdowns, 100 * (plain / work_rate(work) - 1));
        subject_detach(subject, target);
    }
    expect_at_most(2, figures_quantile(&slowdowns, 0.5),
                   "%% slowdown of a busy thread under sample at 199 Hz");
    end_target(target);
}

int main(void) {
    Subject subject = subject_start();

    measure_attach(&subject);
    measure_snapshots(&subject, 1);
    measure_snapshots(&subject, 4);
    measure_slowdown(&subject);
    subject_stop(&subject);
    return verdict();
}

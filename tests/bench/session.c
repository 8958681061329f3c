/* How long it takes to attach. */
#include <spawn.h>

#include "common/io.h"
#include "tests/bench/subject.h"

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

static void measure_attach(Subject *subject, const char *when) {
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
                   "ms for ptctl attach, %s; perf record -p is recording after %.1f ms", when,
                   figures_quantile(&perfs, 0.5));
    end_target(target);
}

int main(void) {
    Subject subject = subject_start();
    pid_t other = fork_target(sleep_for_ever, NULL, 1);

    measure_attach(&subject, "as the first session");
    subject_attach(&subject, other, 0);
    measure_attach(&subject, "beside another");
    end_target(other);
    subject_stop(&subject);
    return verdict();
}

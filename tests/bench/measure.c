#include "tests/bench/measure.h"

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

static unsigned misses;

void die(const char *pattern, ...) {
    va_list arguments;

    va_start(arguments, pattern);
    fprintf(stderr, "%s: ", program_invocation_short_name);
    vfprintf(stderr, pattern, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(2);
}

char *format(const char *pattern, ...) {
    va_list arguments;
    char *text;

    va_start(arguments, pattern);
    int r = vasprintf(&text, pattern, arguments);
    va_end(arguments);
    if (r < 0)
        die("out of memory");
    return text;
}

char *built(const char *relative) {
    return format("%s/%s", BUILD_DIR, relative);
}

void write_text(const char *path, const char *text) {
    FILE *file = fopen(path, "we");

    if (!file || fputs(text, file) < 0 || fclose(file) != 0)
        die("cannot write %s", path);
}

void pin_to(int cpu) {
    cpu_set_t cpus = {0};

    if (cpu < 0)
        return;
    CPU_SET((size_t)cpu, &cpus);
    if (sched_setaffinity(0, sizeof(cpus), &cpus) < 0)
        die("cannot run on CPU %d", cpu);
}

static Cost run_into(int output_fd, const char *const *argv) {
    posix_spawn_file_actions_t actions;
    struct rusage usage;
    int status;
    pid_t pid;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);

    double start_ms = now_ms();
    if (posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, environ) != 0 ||
        wait4(pid, &status, 0, &usage) < 0 || status != 0)
        die("%s failed", argv[0]);

    Cost cost = {now_ms() - start_ms, (double)usage.ru_maxrss / KIB};
    posix_spawn_file_actions_destroy(&actions);
    return cost;
}

Cost run_command(const char *const *argv) {
    _cleanup_close_ int fd = open("/dev/null", O_WRONLY | O_CLOEXEC);

    return run_into(fd, argv);
}

char *output_of(const char *const *argv) {
    _cleanup_close_ int fd = memfd_create("output", MFD_CLOEXEC);

    run_into(fd, argv);

    off_t size = lseek(fd, 0, SEEK_END);
    char *text = size < 0 ? NULL : calloc((size_t)size + 1, 1);
    if (!text || pread(fd, text, (size_t)size, 0) != size)
        die("cannot read the output of %s", argv[0]);
    return text;
}

void figures_add(Figures *figures, double figure) {
    if (ARRAY_PUSH(figures, figure) < 0)
        die("out of memory");
}

static int compare_figures(const void *a, const void *b) {
    return COMPARE(*(const double *)a, *(const double *)b);
}

double figures_quantile(Figures *figures, double fraction) {
    if (figures->count == 0)
        die("nothing was measured");

    ARRAY_SORT(figures, compare_figures);
    return figures->items[(size_t)(fraction * (double)(figures->count - 1) + 0.5)];
}

static void _printf_(5, 0) judge(bool met, const char *bound, double target, double figure,
                                 const char *what, va_list arguments) {
    printf("%-4s %8.2f  (%s %-5g)  ", met ? "ok" : "MISS", figure, bound, target);
    vprintf(what, arguments);
    putchar('\n');
    fflush(stdout);
    misses += !met;
}

void expect_at_least(double target, double figure, const char *what, ...) {
    va_list arguments;

    va_start(arguments, what);
    judge(figure >= target, ">=", target, figure, what, arguments);
    va_end(arguments);
}

void expect_at_most(double target, double figure, const char *what, ...) {
    va_list arguments;

    va_start(arguments, what);
    judge(figure <= target, "<=", target, figure, what, arguments);
    va_end(arguments);
}

int verdict(void) {
    return misses > 0;
}

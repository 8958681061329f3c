#include "tests/rigs/ptgen/run.h"

#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define QEMU "qemu-x86_64"

static bool is_program(const char *path) {
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

/* QEMU searches no PATH. */
static int find_program(const char *name, char ret[static PATH_MAX]) {
    const char *directory = getenv("PATH");

    if (strchr(name, '/') || !directory)
        return realpath(name, ret) ? 0 : negative_errno();

    while (*directory) {
        int length = (int)strcspn(directory, ":");

        snprintf(ret, PATH_MAX, "%.*s/%s", length, directory, name);
        if (is_program(ret))
            return 0;
        directory += length + (directory[length] == ':');
    }
    return -ENOENT;
}

static int run_qemu(Run *run, const char *directory, char **argv, Error *error) {
    _cleanup_(array_clear) ARRAY(char *) command = {0};
    _cleanup_free_ char *plugin = NULL;
    char program[PATH_MAX];

    int r = find_program(argv[0], program);
    if (r < 0)
        return error_set_errno(error, r, "cannot find %s", argv[0]);
    if (strchr(directory, ','))
        return error_set(error, -EINVAL, "QEMU cannot be given a directory with a comma in it");
    if (asprintf(&plugin, "%s,directory=%s", PTGEN_PLUGIN, directory) < 0)
        return error_oom(error);

    /* set-up.sh makes the first where the host's own takes no plugin. */
    char *qemu = is_program(PTGEN_QEMU) ? PTGEN_QEMU : QEMU;
    char *head[] = {qemu, "-seed", "1", "-plugin", plugin, "-0", argv[0], program};
    for (size_t i = 0; r >= 0 && i < ELEMENTSOF(head); i++)
        r = ARRAY_PUSH(&command, head[i]);
    for (size_t i = 1; r >= 0 && argv[i - 1]; i++)
        r = ARRAY_PUSH(&command, argv[i]);
    if (r < 0)
        return error_oom(error);

    r = -posix_spawnp(&run->pid, qemu, NULL, NULL, command.items, environ);
    if (r < 0)
        return error_set_errno(error, r, "cannot run " QEMU ", of the package qemu-user");
    if (waitpid(run->pid, &run->status, 0) < 0)
        return error_set_errno(error, negative_errno(), "cannot wait for " QEMU);
    return 0;
}

static void remove_spool(const char *directory, const char *name) {
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s", directory, name);
    unlink(path);
}

static int take_spool(const char *directory, pid_t tid, const char *suffix, Spool **ret) {
    char name[32];

    snprintf(name, sizeof(name), "%d.%s", tid, suffix);
    int r = spool_open(directory, name, ret);
    remove_spool(directory, name);
    return r;
}

static int add_thread(Run *run, const char *directory, const ProcessNote *note) {
    _cleanup_(spool_closep) Spool *stream = NULL, *truth = NULL;
    pid_t tid = note->tid;

    int r = take_spool(directory, tid, "pt", &stream);
    if (r >= 0)
        r = take_spool(directory, tid, "truth", &truth);
    if (r >= 0)
        r = ARRAY_RESERVE(&run->threads, 1);
    if (r < 0)
        return r;

    RunThread *thread = &run->threads.items[run->threads.count++];
    *thread = (RunThread){
        .tid = tid,
        .first_tsc = note->tsc,
        .stream = spool_bytes(stream),
        .truths = (const Truth *)truth->data,
        .n_truths = truth->committed / sizeof(Truth),
    };
    thread->stream_spool = TAKE_PTR(stream);
    thread->truth_spool = TAKE_PTR(truth);
    if (thread->n_truths > 0)
        run->last_tsc = MAX(run->last_tsc, thread->truths[thread->n_truths - 1].tsc);
    return 0;
}

static int collect(Run *run, const char *directory, Error *error) {
    int r = spool_open(directory, "process", &run->notes);
    if (r >= 0)
        r = spool_open(directory, "code", &run->code);
    remove_spool(directory, "process");
    remove_spool(directory, "code");

    for (size_t i = 0; r >= 0 && i < run->notes->committed / sizeof(ProcessNote); i++) {
        const ProcessNote *note = (const ProcessNote *)run->notes->data + i;

        r = note->kind == NOTE_THREAD ? add_thread(run, directory, note)
                                      : ARRAY_PUSH(&run->mappings, note);
    }
    if (r < 0)
        return error_set_errno(error, r, "cannot read what the plugin wrote");
    if (run->threads.count == 0)
        return error_set(error, -ENOEXEC,
                         QEMU " did not start the program. If it knows no -plugin, `./dev test` "
                              "fetches one that does");
    return 0;
}

int run_program(Run *run, const char *directory, char **argv, Error *error) {
    _cleanup_(spool_closep) Spool *settings = NULL;

    int r = spool_open(directory, "settings", &settings);
    if (r < 0)
        return error_set_errno(error, r, "cannot write in %s", directory);
    memcpy(settings->data, &run->settings, sizeof(run->settings));
    snprintf(run->name, sizeof(run->name), "%s", basename(argv[0]));

    r = run_qemu(run, directory, argv, error);
    remove_spool(directory, "settings");
    return r < 0 ? r : collect(run, directory, error);
}

void run_clear(Run *run) {
    ARRAY_FOREACH(thread, &run->threads) {
        spool_close(thread->stream_spool);
        spool_close(thread->truth_spool);
    }
    array_clear(&run->threads);
    array_clear(&run->mappings);
    spool_close(TAKE_PTR(run->notes));
    spool_close(TAKE_PTR(run->code));
}

void run_cut_to_ring(Run *run, size_t size) {
    ARRAY_FOREACH(thread, &run->threads) {
        if (thread->stream.size <= size)
            continue;

        thread->cut = thread->stream.size - size;
        thread->stream = (Bytes){thread->stream.data + thread->cut, size};
        while (thread->n_truths > 0 &&
               (thread->truths->kind != TRUTH_PSB || thread->truths->offset < thread->cut)) {
            thread->truths++;
            thread->n_truths--;
        }
    }
}

uint64_t run_config(const Run *run) {
    const Settings *settings = &run->settings;
    uint64_t config = CONFIG_PT | CONFIG_BRANCH | settings->psb_period << CONFIG_PSB_PERIOD_SHIFT;

    if (settings->timing >= TIMING_TSC)
        config |= CONFIG_TSC;
    if (settings->timing >= TIMING_MTC)
        config |= CONFIG_MTC | settings->mtc_period << CONFIG_MTC_PERIOD_SHIFT;
    if (settings->timing >= TIMING_CYC)
        config |= CONFIG_CYC;
    if (settings->no_return_compression)
        config |= CONFIG_NORETCOMP;
    return config;
}

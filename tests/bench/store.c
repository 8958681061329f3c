/* Snapshots and listings at ten times the usual size. Its targets are forks, and have libpttrail.
 */
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "client/runtime/pttrail.h"
#include "common/io.h"
#include "common/text.h"
#include "tests/bench/subject.h"

#define PAGE_BYTES (4 * KIB)
#define SMALL_RING_BYTES (64 * KIB)

/* What each thread of a target does once it is being recorded. */
typedef struct Script {
    void (*work)(unsigned count);
    unsigned count;
    sem_t go, done;
} Script;

static void *follow_script(void *argument) {
    Script *script = argument;

    sem_wait(&script->go);
    script->work(script->count);
    sem_post(&script->done);
    return sleep_for_ever(NULL);
}

static pid_t record(Subject *subject, unsigned threads, uint64_t ring_bytes, void (*work)(unsigned),
                    unsigned count) {
    Script *script =
        mmap(NULL, sizeof(*script), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (script == MAP_FAILED)
        die("out of memory");

    *script = (Script){work, count};
    sem_init(&script->go, true, 0);
    sem_init(&script->done, true, 0);

    pid_t pid = fork_target(follow_script, script, threads);
    subject_attach_with(subject, pid, "trail", ring_bytes);
    for (unsigned i = 0; i < threads; i++)
        sem_post(&script->go);
    for (unsigned i = 0; i < threads; i++)
        sem_wait(&script->done);
    munmap(script, sizeof(*script));
    return pid;
}

static void make_calls(unsigned count) {
    for (pttrail_name_t name = pttrail_name("call"); count-- > 0;) {
        pttrail_begin(name);
        pttrail_end(name);
    }
}

typedef struct Taken {
    double ms;
    const char *path;
    uint64_t bytes; /* Without its binaries. */
    size_t threads, binaries;
    double paused_ms;
    nlink_t fewest_links; /* Of a binary. */
} Taken;

static Taken take_snapshot(Subject *subject, pid_t pid) {
    _cleanup_(manifest_clear) Manifest manifest = {0};
    double start_ms = now_ms();
    _cleanup_(stop_reply_clear) BatchReply reply = subject_snapshot(&subject->client, pid);
    Taken taken = {now_ms() - start_ms, format("%s", reply.recordings.items[0].path)};
    _cleanup_close_ int fd = open(taken.path, O_RDONLY | O_CLOEXEC);
    Error error;

    if (manifest_load(fd, &manifest, &error) < 0)
        die("%s", error.text);
    taken.threads = manifest.threads.count;
    taken.paused_ms = (double)manifest.paused_ns / (double)NS_PER_MS;
    ARRAY_FOREACH(file, &manifest.files) {
        struct stat status;

        if (!skip_prefix(file->path, IMAGES_DIRECTORY))
            taken.bytes += file->size;
        else if (fstatat(fd, file->path, &status, 0) == 0 &&
                 (taken.binaries++ == 0 || status.st_nlink < taken.fewest_links))
            taken.fewest_links = status.st_nlink;
    }
    return taken;
}

static double median(Figures *figures) {
    double figure = figures_quantile(figures, 0.5);

    array_clear(figures);
    return figure;
}

/* A page of a file, each time at a new address, and slowly enough that the daemon hears of them
 * all. */
static void map_briefly(unsigned count) {
    _cleanup_close_ int fd = open(built("client/runtime/libpttrail.so"), O_RDONLY | O_CLOEXEC);
    char *space = mmap(NULL, 2 * count * PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    make_calls(1);
    for (unsigned i = 0; i < count; i++) {
        munmap(mmap(space + 2 * i * PAGE_BYTES, PAGE_BYTES, PROT_READ | PROT_EXEC,
                    MAP_PRIVATE | MAP_FIXED, fd, 0),
               PAGE_BYTES);
        usleep(50);
    }
}

static double snapshot_after_mappings_ms(unsigned count) {
    Subject subject = subject_start();
    pid_t pid = record(&subject, 1, SMALL_RING_BYTES, map_briefly, count);
    double ms = take_snapshot(&subject, pid).ms;

    end_target(pid);
    subject_stop(&subject);
    return ms;
}

static void measure_mappings(void) {
    enum { MANY = 12000, ROUNDS = 3 };
    Figures few = {0}, many = {0};

    for (int round = 0; round < ROUNDS; round++) {
        figures_add(&few, snapshot_after_mappings_ms(MANY / 10));
        figures_add(&many, snapshot_after_mappings_ms(MANY));
    }

    double few_ms = median(&few), many_ms = median(&many);
    expect_at_most(3, many_ms / 1000, "s for a snapshot after %d short-lived mappings", MANY);
    expect_at_most(12, many_ms / few_ms, "ten times the mappings: %.0f ms / %.0f ms", many_ms,
                   few_ms);
}

static void *map_libraries(void *directory) {
    _cleanup_(closedirp) DIR *dir = opendir(directory);

    for (const char *name; (name = dir_next(dir));) {
        _cleanup_close_ int fd = openat(dirfd(dir), name, O_RDONLY | O_CLOEXEC);

        if (mmap(NULL, PAGE_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED)
            die("cannot map %s", name);
    }
    raise(SIGSTOP);
    return sleep_for_ever(NULL);
}

/* Copies of one library, each with its number appended so that no two are stored as one. */
static char *write_libraries(const Subject *subject, unsigned count) {
    char *directory = format("%s/libraries", subject->directory);
    _cleanup_close_ int original =
        open(built("client/runtime/libpttrail.so"), O_RDONLY | O_CLOEXEC);
    _cleanup_(unmap_file) Bytes bytes = {0};

    if (make_directories(directory, 0700) < 0 || map_file(original, &bytes) < 0)
        die("cannot copy libpttrail.so");
    for (unsigned i = 0; i < count; i++) {
        _cleanup_close_ int fd =
            open(format("%s/lib%u.so", directory, i), O_WRONLY | O_CREAT | O_CLOEXEC, 0700);

        if (write_all(fd, bytes.data, MIN(bytes.size, 16 * KIB)) < 0 || dprintf(fd, "%u", i) < 0)
            die("cannot write to %s", directory);
    }
    syncfs(original);
    return directory;
}

/* From before the attach, since the copying of the binaries begins then. */
static void time_libraries(unsigned count, Figures *snapshots, Figures *stops) {
    Subject subject = subject_start();
    pid_t pid = fork_target(map_libraries, write_libraries(&subject, count), 1);

    waitpid(pid, NULL, WUNTRACED);
    kill(pid, SIGCONT);

    double start_ms = now_ms();
    subject_attach_with(&subject, pid, "trail", SMALL_RING_BYTES);
    double attach_ms = now_ms() - start_ms;
    Taken taken = take_snapshot(&subject, pid);
    if (taken.binaries < count)
        die("%zu of %u libraries were recorded", taken.binaries, count);
    figures_add(snapshots, attach_ms + taken.ms);

    start_ms = now_ms();
    subject_detach(&subject, pid);
    figures_add(stops, now_ms() - start_ms);
    end_target(pid);
    subject_stop(&subject);
}

static void measure_libraries(void) {
    enum { MANY = 2500, ROUNDS = 5 };
    Figures snapshots[2] = {0}, stops[2] = {0};

    for (int i = 0; i < 2 * ROUNDS; i++)
        time_libraries(i % 2 ? MANY : MANY / 10, &snapshots[i % 2], &stops[i % 2]);

    double few_ms = median(&snapshots[0]), many_ms = median(&snapshots[1]);
    expect_at_most(12, many_ms / few_ms, "first snapshot, %d and %d libraries: %.0f ms / %.0f ms",
                   MANY, MANY / 10, many_ms, few_ms);
    few_ms = median(&stops[0]);
    many_ms = median(&stops[1]);
    expect_at_most(12, many_ms / few_ms, "stop, with the same: %.1f ms / %.1f ms", many_ms, few_ms);
}

/* A listing reads only manifests, so the older recordings have nothing else. */
static void add_older_recordings(const char *recording, unsigned count) {
    const char *name = path_basename(recording);
    _cleanup_free_ char *manifest = NULL;

    if (read_text_at(AT_FDCWD, format("%s/" MANIFEST_FILE, recording), SIZE_MAX, &manifest) < 0)
        die("cannot read %s", recording);
    for (unsigned i = 0; i < count; i++) {
        char *path = format("%.*s20200101T000000.%03uZ-old", (int)(name - recording), recording, i);

        make_directories(path, 0700);
        _cleanup_close_ int fd =
            open(format("%s/" MANIFEST_FILE, path), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        if (write_all(fd, manifest, strlen(manifest)) < 0)
            die("cannot write to %s", path);
    }
    run_command(ARGV("sync", "-f", recording));
}

static double snapshot_during_listings_ms(Subject *subject, pid_t pid, bool abandoned) {
    enum { LISTINGS = 4, HEAD_START_US = 20000 };
    Client clients[LISTINGS];
    Error error;

    for (size_t i = 0; i < LISTINGS; i++)
        if (client_connect(NULL, &clients[i], &error) < 0 ||
            client_send(&clients[i], "Recordings", &empty_schema, NULL, false, &error) < 0)
            die("%s", error.text);
    usleep(HEAD_START_US);
    for (size_t i = 0; abandoned && i < LISTINGS; i++)
        client_close(&clients[i]);

    double ms = take_snapshot(subject, pid).ms;
    for (size_t i = 0; i < LISTINGS; i++)
        client_close(&clients[i]);
    return ms;
}

static double cpu_ms_of(pid_t pid) {
    clockid_t clock;

    if (clock_getcpuclockid(pid, &clock) != 0)
        die("pttraced has died");
    return (double)clock_ns(clock) / (double)NS_PER_MS;
}

static void measure_abandoned_listings(Subject *subject) {
    enum { ROUNDS = 11, AFTERWARDS_US = 100000 };
    pid_t pid = record(subject, 1, SMALL_RING_BYTES, make_calls, 100);
    Figures alone = {0}, beside[2] = {0}, busy = {0};

    take_snapshot(subject, pid);
    for (int round = 0; round < ROUNDS; round++) {
        figures_add(&alone, take_snapshot(subject, pid).ms);
        figures_add(&beside[false], snapshot_during_listings_ms(subject, pid, false));
        figures_add(&beside[true], snapshot_during_listings_ms(subject, pid, true));

        double before_ms = cpu_ms_of(subject->pid);
        usleep(AFTERWARDS_US);
        figures_add(&busy, cpu_ms_of(subject->pid) - before_ms);
    }

    double alone_ms = median(&alone), abandoned_ms = median(&beside[true]);
    expect_at_most(2, abandoned_ms / alone_ms,
                   "a snapshot during four abandoned listings: %.1f ms / %.1f ms; %.1f ms while "
                   "their clients wait",
                   abandoned_ms, alone_ms, median(&beside[false]));
    expect_at_most(5, median(&busy), "ms of the daemon's CPU in the 100 ms after that");
    end_target(pid);
}

static void measure_listings(void) {
    enum { RECORDINGS = 1000, THREADS = 200, ROUNDS = 21 };
    Subject subject = subject_start();
    pid_t pid = record(&subject, THREADS, SMALL_RING_BYTES, make_calls, 10);
    const char *path = take_snapshot(&subject, pid).path, *ptctl = built("client/ptctl/ptctl");
    Figures by_path = {0}, latest = {0};

    end_target(pid);
    subject_detach(&subject, pid);
    add_older_recordings(path, RECORDINGS - 1);
    for (int round = 0; round < ROUNDS; round++) {
        figures_add(&by_path, run_command(ARGV(ptctl, "report", path)).ms);
        figures_add(&latest, run_command(ARGV(ptctl, "report", "latest")).ms);
    }

    double path_ms = median(&by_path), latest_ms = median(&latest);
    expect_at_most(2, latest_ms / path_ms,
                   "report latest among %d recordings of %d threads: %.1f ms / %.1f ms by its path",
                   RECORDINGS, THREADS, latest_ms, path_ms);
    measure_abandoned_listings(&subject);
    subject_stop(&subject);
}

static void measure_threads(void) {
    enum { THREADS = 2000, ROUNDS = 7 };
    Subject subject = subject_start();
    pid_t pid = record(&subject, THREADS, SMALL_RING_BYTES, make_calls, 100);
    Figures snapshots = {0}, copies = {0};

    for (int round = 0; round < ROUNDS; round++) {
        const char *copy = format("%s/copy.%d", subject.directory, round);
        Taken taken = take_snapshot(&subject, pid);

        if (taken.threads < THREADS || taken.bytes < THREADS * PAGE_BYTES)
            die("%zu of %d threads were recorded", taken.threads, THREADS);
        figures_add(&snapshots, taken.ms);
        figures_add(&copies, run_command(ARGV("cp", "-r", taken.path, copy)).ms +
                                 run_command(ARGV("sync", "-f", copy)).ms);
    }

    double snapshot_ms = median(&snapshots), copy_ms = median(&copies);
    expect_at_most(2, snapshot_ms / copy_ms,
                   "a snapshot of %d threads: %.0f ms / %.0f ms for cp -r and sync -f", THREADS,
                   snapshot_ms, copy_ms);
    end_target(pid);
    subject_stop(&subject);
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

/* A binary that is stored once has a link from the store, and one from each recording. */
static void measure_full_ring(void) {
    enum { ROUNDS = 21, CALLS = 200000 };
    Subject subject = subject_start();
    pid_t pid = record(&subject, 1, 4 * MIB, make_calls, CALLS);
    Figures snapshots = {0}, writes = {0}, pauses = {0}, copies = {0};
    unsigned stored_again = 0;

    if (take_snapshot(&subject, pid).bytes < 4 * MIB - PAGE_BYTES)
        die("the ring is not full");
    for (int round = 0; round < ROUNDS; round++) {
        Taken taken = take_snapshot(&subject, pid);

        figures_add(&snapshots, taken.ms);
        figures_add(&writes, subject_write_ms(&subject, taken.bytes));
        figures_add(&pauses, taken.paused_ms);
        figures_add(&copies, copy_ms(taken.bytes));
        stored_again += taken.fewest_links < (nlink_t)round + 3;
    }

    double snapshot_ms = median(&snapshots), write_ms = median(&writes), copy = median(&copies);
    expect_at_most(2 * copy + 0.1, median(&pauses), "ms of pause; memcpy takes %.2f ms", copy);
    expect_at_most(0, stored_again, "snapshots stored a binary again");
    expect_at_most(2, snapshot_ms / write_ms,
                   "a repeat snapshot of a full 4 MiB ring: %.1f ms / %.1f ms to write and sync it",
                   snapshot_ms, write_ms);
    end_target(pid);
    subject_stop(&subject);
}

/* With arguments, only the parts that they name. */
int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*measure)(void);
    } parts[] = {
        {"ring", measure_full_ring},    {"threads", measure_threads},
        {"listings", measure_listings}, {"libraries", measure_libraries},
        {"mappings", measure_mappings},
    };

    for (size_t i = 0; i < ELEMENTSOF(parts); i++)
        if (argc == 1 || text_lookup((const char *const *)argv + 1, parts[i].name) >= 0)
            parts[i].measure();
    return verdict();
}

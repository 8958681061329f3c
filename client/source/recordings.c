/* Several recordings as one trace: which of them may be combined, and in what order. */
#include <fcntl.h>

#include "client/source/readers.h"
#include "common/text.h"

typedef struct Candidate {
    const char *path;
    Manifest manifest;
    size_t place; /* Among those that were given. */
    bool is_left_out;
} Candidate;

typedef ARRAY(Candidate) Candidates;

static void candidates_clear(Candidates *candidates) {
    ARRAY_FOREACH(candidate, candidates)
        manifest_clear(&candidate->manifest);
    array_clear(candidates);
}

/* Each is opened twice, since an incident can have more than a process may hold open. */
static int open_recording(const char *path, Error *error) {
    _cleanup_close_ int fd = open(path, O_PATH | O_CLOEXEC);

    if (fd < 0 && !streq(path, "-"))
        return error_set_errno(error, negative_errno(), "cannot open %s", path);
    if (fd < 0 || !recording_recognize(fd))
        return error_set(error, -EMEDIUMTYPE,
                         "%s is not a recording, and only recordings can be read together", path);
    return TAKE(fd, -1);
}

static int add_candidate(Candidates *candidates, const char *path, Error *error) {
    _cleanup_close_ int fd = open_recording(path, error);
    if (fd < 0)
        return fd;
    if (ARRAY_PUSH(candidates, (Candidate){path}) < 0)
        return error_oom(error);

    Candidate *added = &candidates->items[candidates->count - 1];
    added->place = candidates->count;
    int r = manifest_load(fd, &added->manifest, error);
    return r < 0 ? error_set(error, r, "%s: %s", path, error->text) : 0;
}

/* Only a boot that came after the other recording counts, as the wall clock may have been set. */
static bool booted_after(const ClockReading *one, const ClockReading *other) {
    return one->realtime_ns - one->monotonic_ns - one->suspended_ns > other->realtime_ns;
}

static int check_same_boot(const Candidate *first, const Candidate *other, Error *error) {
    const Manifest *a = &first->manifest, *b = &other->manifest;

    if (!streq(a->host.name ?: "", b->host.name ?: ""))
        return error_set(
            error, -EXDEV,
            "recordings of different hosts share no clock: %s is of '%s', and %s of '%s'",
            first->path, a->host.name ?: "", other->path, b->host.name ?: "");
    if (booted_after(&a->frozen_at, &b->frozen_at) || booted_after(&b->frozen_at, &a->frozen_at))
        return error_set(
            error, -EXDEV,
            "recordings of different boots share no clock: the host started again between %s and %s",
            first->path, other->path);
    return 0;
}

static int by_pid_and_newest_first(const void *left, const void *right) {
    const Candidate *a = left, *b = right;

    return COMPARE(a->manifest.process.pid, b->manifest.process.pid)
               ?: COMPARE(b->manifest.frozen_at.ns, a->manifest.frozen_at.ns)
               ?: COMPARE(a->place, b->place);
}

static bool is_same_recording(const Manifest *a, const Manifest *b) {
    return a->frozen_at.ns == b->frozen_at.ns && streq(a->session ?: "", b->session ?: "");
}

/* Both have one pid. */
static bool overlaps(const Manifest *earlier, const Manifest *later) {
    uint64_t end_ns = earlier->process.exit_ns ?: earlier->frozen_at.ns;
    bool reaches_back = later->covered_ns == 0 || later->covered_ns > later->frozen_at.ns - end_ns;

    return reaches_back && ARRAY_FIND(thread, &later->threads, thread->start_ns < end_ns);
}

/* A thread that both have is then two with one tid, one after the other. */
static void begin_after(Manifest *later, const Manifest *earlier) {
    uint64_t end_ns = earlier->process.exit_ns ?: earlier->frozen_at.ns;

    ARRAY_FOREACH(thread, &later->threads)
        thread->start_ns = MIN(MAX(thread->start_ns, end_ns), thread->end_ns);
}

/* No time of a process may be counted twice. Of two recordings that overlap, the later is kept. */
static int leave_out_repeats(Candidates *candidates, Strings *warnings) {
    Candidate *kept = NULL;

    ARRAY_SORT(candidates, by_pid_and_newest_first);
    ARRAY_FOREACH(each, candidates) {
        bool is_repeat = kept && kept->manifest.process.pid == each->manifest.process.pid;

        if (is_repeat && is_same_recording(&each->manifest, &each[-1].manifest)) {
            each->is_left_out = true;
        } else if (is_repeat && overlaps(&each->manifest, &kept->manifest)) {
            each->is_left_out = true;
            if (strings_add(warnings, "%s is left out, as %s has the same process at the same time",
                            each->path, kept->path) < 0)
                return -ENOMEM;
        } else {
            if (is_repeat)
                begin_after(&kept->manifest, &each->manifest);
            kept = each;
        }
    }
    return 0;
}

static int urgency_of(const Manifest *manifest) {
    enum { NOTHING, FAILED, TRIGGERED, CRASHED };
    bool has_failed = manifest->death.status_known && death_is_crash(&manifest->death);
    bool is_triggered = manifest->trigger.kind != TRIGGER_NONE;

    if (has_failed && (manifest->death.signal || manifest->death.fault.signal || is_triggered))
        return CRASHED;
    return is_triggered ? TRIGGERED : has_failed ? FAILED : NOTHING;
}

/* One crash often brings on others, so the earliest comes first. */ static int
most_urgent_first(const void *left, const void *right) {
    const Manifest *a = &((const Candidate *)left)->manifest;
    const Manifest *b = &((const Candidate *)right)->manifest;

    return COMPARE(urgency_of(b), urgency_of(a))
               ?: COMPARE(b->frozen_at.ns, a->frozen_at.ns)
               ?: COMPARE(a->process.exit_ns, b->process.exit_ns)
               ?: COMPARE(a->process.pid, b->process.pid);
}

static int read_candidate(Trace *trace, Candidate *candidate, Error *error) {
    _cleanup_close_ int fd = open_recording(candidate->path, error);
    if (fd < 0)
        return fd;

    bool is_first = !trace->processes.items[0].path;
    const char *path = trace_keep_text(trace, candidate->path);
    if (!path || (!is_first && trace_add_process(trace) < 0))
        return error_oom(error);

    trace_newest_process(trace)->path = path;
    *trace_newest_process(trace)->manifest = TAKE_STRUCT(candidate->manifest);
    int r = recording_read_files(trace, fd, path, error);
    return r < 0 ? error_set(error, r, "%s: %s", path, error->text) : 0;
}

int recordings_read(Trace *trace, const Strings *paths, Error *error) {
    _cleanup_(candidates_clear) Candidates candidates = {0};
    int r = 0;

    for (size_t i = 0; r >= 0 && i < paths->count; i++)
        r = add_candidate(&candidates, paths->items[i], error)
                ?: check_same_boot(candidates.items, &candidates.items[i], error);
    if (r < 0)
        return r;
    if (leave_out_repeats(&candidates, &trace->warnings) < 0)
        return error_oom(error);

    ARRAY_SORT(&candidates, most_urgent_first);
    ARRAY_FOREACH(candidate, &candidates)
        if (r >= 0 && !candidate->is_left_out)
            r = read_candidate(trace, candidate, error);
    trace_sort_threads(trace);
    return r;
}

#include "tests/bench/footprint.h"

#include "common/io.h"
#include "common/text.h"

typedef void Visitor(int dir_fd, void *sum);

/* Empty if its process or descriptor has gone meanwhile. */
static char *text_of(int dir_fd, const char *name) {
    char *text = NULL;

    return read_text_at(dir_fd, name, GIB, &text) < 0 ? format("%s", "") : text;
}

static double number_after(const char *text, const char *key) {
    return strstr(text, key) ? strtod(strstr(text, key) + strlen(key), NULL) : 0;
}

/* Gives `visit` the /proc directory of each thread, or of each process's first. */
static void walk(pid_t pid, bool each_thread, Visitor *visit, void *sum) {
    _cleanup_(array_clear) ARRAY(pid_t) left = {0};

    for (; pid > 0; pid = left.count > 0 ? left.items[--left.count] : 0) {
        _cleanup_free_ char *path = format("/proc/%d/task", pid);
        _cleanup_(closedirp) DIR *tasks = opendir(path);

        for (const char *task; tasks && (task = dir_next(tasks));) {
            _cleanup_close_ int fd = openat(dirfd(tasks), task, O_RDONLY | O_CLOEXEC);
            _cleanup_free_ char *children = text_of(fd, "children");
            char *rest = children;

            if (each_thread || strtol(task, NULL, 10) == pid)
                visit(fd, sum);
            for (pid_t child; (child = (pid_t)strtol(rest, &rest, 10));)
                if (ARRAY_PUSH(&left, child) < 0)
                    die("out of memory");
        }
    }
}

static void add_time(int dir_fd, void *sum) {
    _cleanup_free_ char *times = text_of(dir_fd, "schedstat"), *status = text_of(dir_fd, "status");
    Footprint *footprint = sum;

    footprint->cpu_ns += strtod(times, NULL);
    footprint->wakeups += number_after(status, "\nvoluntary_ctxt_switches:");
}

Footprint footprint_of(pid_t pid) {
    Footprint footprint = {0};

    walk(pid, true, add_time, &footprint);
    return footprint;
}

/* A BPF map is counted by its descriptor. Not every page of a perf ring need have been touched. */
static double mapped_kib(int dir_fd) {
    _cleanup_free_ char *maps = text_of(dir_fd, "smaps");
    const char *field = NULL;
    double kib = 0;

    for (char *rest = maps, *line; (line = strsep(&rest, "\n"));)
        if (strchr(line, '-') && strchr(line, '-') < strchrnul(line, ' '))
            field = strstr(line, "bpf-map")        ? NULL
                    : strstr(line, "[perf_event]") ? "Size:"
                                                   : "Pss:";
        else if (field && skip_prefix(line, field))
            kib += number_after(line, field);
    return kib;
}

typedef struct Memory {
    double kib;
    ARRAY(double) counted_maps;
} Memory;

static void add_memory(int dir_fd, void *sum) {
    _cleanup_(closedirp) DIR *descriptors =
        fdopendir(openat(dir_fd, "fdinfo", O_RDONLY | O_CLOEXEC));
    Memory *memory = sum;

    memory->kib += mapped_kib(dir_fd);
    for (const char *name; descriptors && (name = dir_next(descriptors));) {
        _cleanup_free_ char *info = text_of(dirfd(descriptors), name);
        double id = number_after(info, "map_id:");

        if (id > 0 && !ARRAY_FIND(counted, &memory->counted_maps, *counted == id) &&
            ARRAY_PUSH(&memory->counted_maps, id) >= 0)
            memory->kib += number_after(info, "memlock:") / KIB;
    }
}

double footprint_mib(pid_t pid) {
    Memory memory = {0};

    walk(pid, false, add_memory, &memory);
    array_clear(&memory.counted_maps);
    return memory.kib / KIB;
}

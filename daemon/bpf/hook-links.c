/* Loads the history hooks, and attaches them to the kernel. */
#include <bpf/btf.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "common/io.h"
#include "daemon/bpf/hooks-internal.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define HOST_PID_NAMESPACE 0xeffffffcU

static bool kernel_is_at_least(unsigned long major, unsigned long minor) {
    struct utsname names;
    char *rest;

    uname(&names);
    unsigned long running = strtoul(names.release, &rest, 10);
    return running > major || (running == major && strtoul(rest + 1, NULL, 10) >= minor);
}

static int check_host(Error *error) {
    struct stat pids = {0};

    if (geteuid() != 0)
        return error_set(error, -EOPNOTSUPP, "the daemon is not root");
    if (!kernel_is_at_least(6, 1))
        return error_set(error, -EOPNOTSUPP, "the kernel is older than Linux 6.1");
    if (access(KERNEL_BTF, R_OK) < 0)
        return error_set(error, -EOPNOTSUPP, "the kernel has no BTF (" KERNEL_BTF ")");
    if (stat("/proc/self/ns/pid", &pids) < 0 || pids.st_ino != HOST_PID_NAMESPACE)
        return error_set(error, -EOPNOTSUPP, "the daemon is not in the host's PID namespace");
    return 0;
}

/* Searching the BTF's text is far quicker than parsing it, which libbpf will do once more. */
static bool has_return_tracepoint(void) {
    static const char name[] = "btf_trace_sched_exit_tp";
    _cleanup_(array_clear) Buffer btf = {0};
    _cleanup_close_ int fd = open(KERNEL_BTF, O_RDONLY | O_CLOEXEC);

    return read_to_end(fd, 64 * MIB, &btf) >= 0 && memmem(btf.items, btf.count, name, sizeof(name));
}

static int map_array(const Hooks *hooks, const struct bpf_map *map, SharedArray *ret) {
    size_t bytes = (size_t)hooks->places * bpf_map__value_size(map);
    void *items = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

    if (items == MAP_FAILED)
        return negative_errno();
    *ret = (SharedArray){items, bytes, calloc(hooks->places, sizeof(bool))};
    return ret->taken ? 0 : -ENOMEM;
}

static void unmap_array(SharedArray *array) {
    if (array->items)
        munmap(array->items, array->bytes);
    free(TAKE_STRUCT(*array).taken);
}

static int load(Hooks *hooks) {
    struct history_bpf *bpf = hooks->bpf = history_bpf__open();
    uint64_t threads = MIN(hooks->threads.total, UINT64_C(1) << 22);
    if (!bpf)
        return negative_errno();

    bool needs_kprobes = !has_return_tracepoint();
    bpf_program__set_autoload(bpf->progs.on_return_by_tracepoint, !needs_kprobes);
    bpf_program__set_autoload(bpf->progs.on_return_by_kprobe, needs_kprobes);
    bpf_program__set_autoload(bpf->progs.on_exit_call_by_kprobe, needs_kprobes);
    bpf_map__set_max_entries(bpf->maps.processes, hooks->places);
    bpf_map__set_max_entries(bpf->maps.slots, hooks->places);
    bpf_map__set_max_entries(bpf->maps.cgroup_models, hooks->places);
    bpf_map__set_max_entries(bpf->maps.domains, hooks->places);
    bpf_map__set_max_entries(bpf->maps.rings, hooks->places * DOMAIN_RINGS);
    bpf_map__set_max_entries(bpf->maps.threads, (uint32_t)threads);
    bpf->bss->daemon_pid = getpid();
    bpf->bss->max_owner_threads = (int32_t)MIN(hooks->threads.per_user, threads);
    bpf->bss->max_user_threads = (int32_t)(threads - threads / 8);

    return history_bpf__load(bpf)
               ?: map_array(hooks, bpf->maps.processes, &hooks->processes)
               ?: map_array(hooks, bpf->maps.domains, &hooks->domains);
}

int hooks_load(Hooks *hooks, Error *error) {
    if (hooks->bpf)
        return 0;
    if (*hooks->refusal.text || check_host(&hooks->refusal) < 0)
        return error_set(error, -EOPNOTSUPP, "%s", hooks->refusal.text);

    int r = load(hooks);
    if (r >= 0)
        return 0;

    hooks_unload(hooks);
    error_format(error, r, "the kernel refuses the BPF programs");
    if (r != -ENOMEM && r != -EMFILE && r != -ENFILE)
        hooks->refusal = *error;
    return -EOPNOTSUPP;
}

void hooks_unload(Hooks *hooks) {
    unmap_array(&hooks->processes);
    unmap_array(&hooks->domains);
    history_bpf__destroy(TAKE_PTR(hooks->bpf));
}

/* gcc gives the function a suffix when it drops an argument. */
static int attach_kprobes(struct history_bpf *bpf) {
    static const char *const names[] = {"finish_task_switch.isra.0", "finish_task_switch"};
    struct bpf_link **link = &bpf->links.on_return_by_kprobe;

    if (!bpf_program__autoload(bpf->progs.on_return_by_kprobe))
        return 0;

    /* Without this, libbpf would make one in tracefs, which outlasts a daemon that is killed. */
    if (access("/sys/bus/event_source/devices/kprobe/type", R_OK) < 0)
        return -ENOENT;
    for (size_t i = 0; !*link && i < ELEMENTSOF(names); i++)
        *link = bpf_program__attach_kprobe(bpf->progs.on_return_by_kprobe, false, names[i]);
    if (!*link)
        return negative_errno();

    /* Without this one, only the stack of an exit() is missed. */
    bpf->links.on_exit_call_by_kprobe =
        bpf_program__attach_kprobe(bpf->progs.on_exit_call_by_kprobe, false, "do_group_exit");
    return 0;
}

int hooks_attach(Hooks *hooks, Error *error) {
    const char *what = "a kprobe on finish_task_switch";

    int r = attach_kprobes(hooks->bpf);
    if (r >= 0) {
        what = "a tracepoint";
        r = history_bpf__attach(hooks->bpf);
    }
    if (r >= 0)
        return 0;

    hooks_detach(hooks);
    error_format(error, r, "the kernel refuses %s", what);
    return -EOPNOTSUPP;
}

void hooks_detach(Hooks *hooks) {
    history_bpf__detach(hooks->bpf);
}

static int open_timer(const Hooks *hooks, int cpu, uint64_t period_ns) {
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(attr),
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = period_ns,
        .exclude_idle = true,
    };
    _cleanup_close_ int fd =
        (int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

    if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(hooks->bpf->progs.on_tick)) < 0)
        return negative_errno();
    return TAKE_FD(fd);
}

static int open_timers(Hooks *hooks, uint64_t period_ns) {
    for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
        int fd = ARRAY_RESERVE(&hooks->timers, 1) ?: open_timer(hooks, cpu, period_ns);

        if (fd >= 0)
            hooks->timers.items[hooks->timers.count++] = fd;
        else if (fd != -ENODEV) /* An offline CPU. */
            return fd;
    }
    return 0;
}

int hooks_set_timers(Hooks *hooks, Error *error) {
    uint64_t period_ns = 0;

    ARRAY_FOREACH(period, &hooks->periods)
        period_ns = MIN(period_ns ?: *period, *period);
    if (TAKE(hooks->bpf->bss->tick_ns, (uint32_t)period_ns) == period_ns)
        return 0;

    int r = period_ns && hooks->timers.count == 0 ? open_timers(hooks, period_ns) : 0;
    if (r < 0 || !period_ns) {
        ARRAY_CLEAR_WITH(&hooks->timers, closep);
        hooks->bpf->bss->tick_ns = 0;
    }
    ARRAY_FOREACH(fd, &hooks->timers)
        ioctl(*fd, PERF_EVENT_IOC_PERIOD, &period_ns);
    if (r < 0)
        error_format(error, r, "the kernel refuses a timer on each CPU");
    return r < 0 ? -EOPNOTSUPP : 0;
}

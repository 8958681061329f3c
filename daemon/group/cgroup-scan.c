#include "daemon/group/cgroup-scan.h"

#include <limits.h>
#include <sys/inotify.h>
#include <systemd/sd-daemon.h>

#include "common/io.h"
#include "common/text.h"

#define PROCS_MAX_BYTES (32 * MIB)

/* A unit with Delegate= can make as many cgroups as it likes. */
enum { MAX_CGROUPS_PER_UNIT = 256 };

static UnitProcesses *find_unit(const CgroupScan *scan, const char *name) {
    return ARRAY_FIND(unit, &scan->units, streq(unit->unit, name));
}

const Tids *cgroup_scan_find(const CgroupScan *scan, const char *unit) {
    const UnitProcesses *found = find_unit(scan, unit);

    return found ? &found->pids : NULL;
}

int cgroup_scan_add_unit(CgroupScan *scan, const char *unit) {
    if (find_unit(scan, unit))
        return 0;

    char *copy = ARRAY_RESERVE(&scan->units, 1) < 0 ? NULL : strdup(unit);
    if (!copy)
        return -ENOMEM;
    scan->units.items[scan->units.count++] = (UnitProcesses){copy};
    return 0;
}

/* A cgroup can go at any moment, and its parent's mark tells if it comes back. */
static int unless_gone(int r) {
    return r == -ENOENT || r == -ENODEV ? 0 : r;
}

static int mark(CgroupScan *scan, const char *path, uint32_t events) {
    int number = inotify_add_watch(scan->inotify_fd, path, events);

    return number < 0 ? unless_gone(negative_errno()) : ARRAY_PUSH(&scan->marks, number);
}

static int list_children(const char *path, Strings *children) {
    _cleanup_(closedirp) DIR *dir = opendir_at(AT_FDCWD, path);
    if (!dir)
        return unless_gone(negative_errno());

    for (const struct dirent *entry; (entry = readdir(dir));)
        if (entry->d_type == DT_DIR && *entry->d_name != '.' &&
            strings_add(children, "%s/%s", path, entry->d_name) < 0)
            return -ENOMEM;
    return 0;
}

static int read_pids(const char *cgroup, Tids *pids) {
    _cleanup_free_ char *path = text_format("%s/cgroup.procs", cgroup), *text = NULL;

    /* A threaded cgroup has no list: its processes are in an ancestor's. */
    int r = path ? read_text_at(AT_FDCWD, path, PROCS_MAX_BYTES, &text) : -ENOMEM;
    if (r < 0)
        return r == -EOPNOTSUPP ? 0 : unless_gone(r);

    for (char *rest, *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        if (ARRAY_PUSH(pids, (pid_t)strtol(line, NULL, 10)) < 0)
            return -ENOMEM;
    return 0;
}

/*
 * A process that is moved in shows as a write to cgroup.procs, and one that is born into an empty
 * unit as a change of cgroup.events. The kernel reports the latter only while something pins that
 * file's inode, which a mark of its own does. Marks come before reads, so nothing falls between.
 */
static int walk_unit(CgroupScan *scan, const char *top, Tids *pids) {
    _cleanup_(strings_clear) Strings cgroups = {0};
    _cleanup_free_ char *events = text_format("%s/cgroup.events", top);

    int r = events ? mark(scan, events, IN_MODIFY) : -ENOMEM;
    if (r >= 0)
        r = strings_add(&cgroups, "%s", top);
    for (size_t i = 0; r >= 0 && i < MIN(cgroups.count, MAX_CGROUPS_PER_UNIT); i++) {
        const char *path = cgroups.items[i];

        if (strlen(path) > PATH_MAX - NAME_MAX)
            continue;
        r = mark(scan, path, IN_CREATE | IN_MODIFY);
        if (r >= 0)
            r = read_pids(path, pids);
        if (r >= 0)
            r = list_children(path, &cgroups);
        if (r == -EACCES)
            r = 0;
    }
    return r;
}

static int walk_slice(CgroupScan *scan, const char *path) {
    _cleanup_(strings_clear) Strings children = {0};

    int r = mark(scan, path, IN_CREATE);
    if (r >= 0)
        r = list_children(path, &children);
    for (size_t i = 0; r >= 0 && i < children.count; i++) {
        const char *child = children.items[i], *name = path_basename(child);
        /* systemd puts "_" before a name that could be one of the kernel's. */
        UnitProcesses *unit = find_unit(scan, skip_prefix(name, "_") ?: name);

        if (unit)
            r = walk_unit(scan, child, &unit->pids);
        else if (streq(strrchr(name, '.') ?: "", ".slice"))
            r = walk_slice(scan, child);
    }
    return r;
}

/* In the unified, the hybrid and the legacy layout. */
static const char *find_root(void) {
    if (access("/sys/fs/cgroup/cgroup.procs", F_OK) == 0)
        return "/sys/fs/cgroup";
    return access("/sys/fs/cgroup/unified/cgroup.procs", F_OK) == 0 ? "/sys/fs/cgroup/unified"
                                                                    : "/sys/fs/cgroup/systemd";
}

int cgroup_scan_run(CgroupScan *scan, Error *error) {
    if (sd_booted() <= 0)
        return error_set(error, -ESRCH, "this host does not run systemd, so it has no units");

    _cleanup_(array_clear) __typeof__(scan->marks) old = TAKE_STRUCT(scan->marks);
    int r = scan->units.count > 0 ? walk_slice(scan, find_root()) : 0;

    ARRAY_FOREACH(number, &old)
        if (!ARRAY_FIND(kept, &scan->marks, *kept == *number))
            inotify_rm_watch(scan->inotify_fd, *number);
    if (r == -ENOSPC)
        return error_set(error, r, "cannot watch the cgroups; raise fs.inotify.max_user_watches");
    return r < 0 ? error_set_errno(error, r, "cannot read the cgroups") : 0;
}

void cgroup_scan_forget_units(CgroupScan *scan) {
    ARRAY_FOREACH(unit, &scan->units) {
        free(unit->unit);
        array_clear(&unit->pids);
    }
    array_clear(&scan->units);
}

void cgroup_scan_clear(CgroupScan *scan) {
    cgroup_scan_forget_units(scan);
    array_clear(&scan->marks);
    closep(&scan->inotify_fd);
}

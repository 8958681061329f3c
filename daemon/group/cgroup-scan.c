/* Finds the processes of units, cgroups and containers. */
#include <limits.h>
#include <sys/inotify.h>
#include <systemd/sd-daemon.h>

#include "common/io.h"
#include "common/text.h"
#include "daemon/base/cgroup-name.h"
#include "daemon/group/search.h"

#define PROCS_MAX_BYTES (32 * MIB)

/* A unit with Delegate= can make as many cgroups as it likes. */
enum { MAX_CGROUPS_PER_UNIT = 256, MAX_CGROUPS = 8192 };

typedef struct CgroupScan {
    const Searches *searches;
    CgroupMarks *marks;
    const char *root; /* Where the tree is mounted. */
} CgroupScan;

/* A cgroup can go at any moment, and its parent's mark tells if it comes back. */
static int unless_gone(int r) {
    return r == -ENOENT || r == -ENODEV ? 0 : r;
}

static int mark(CgroupScan *scan, const char *path, uint32_t events) {
    int number = inotify_add_watch(scan->marks->inotify_fd, path, events | IN_MASK_ADD);

    return number < 0 ? unless_gone(negative_errno()) : ARRAY_PUSH(&scan->marks->numbers, number);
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
 * cgroup as a change of cgroup.events. The kernel reports the latter only while something pins that
 * file's inode, which a mark of its own does. Marks come before reads, so nothing falls between.
 */
static int walk_cgroup(CgroupScan *scan, const char *top, size_t most, Tids *pids) {
    _cleanup_(strings_clear) Strings cgroups = {0};
    _cleanup_free_ char *events = text_format("%s/cgroup.events", top);

    int r = events ? mark(scan, events, IN_MODIFY) : -ENOMEM;
    if (r >= 0)
        r = strings_add(&cgroups, "%s", top);
    for (size_t i = 0; r >= 0 && i < MIN(cgroups.count, most); i++) {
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

        if (streq(strrchr(name, '.') ?: "", ".slice"))
            r = walk_slice(scan, child);

        /* systemd puts "_" before a name that could be one of the kernel's. */
        ARRAY_FOREACH(search, scan->searches)
            if (r >= 0 && streq((*search)->request->unit ?: "/", skip_prefix(name, "_") ?: name))
                r = walk_cgroup(scan, child, MAX_CGROUPS_PER_UNIT, &(*search)->pids);
    }
    return r;
}

/* It may not exist yet, and nor may its parents. */
static int walk_path(CgroupScan *scan, Search *search) {
    _cleanup_free_ char *path = text_format("%s%s", scan->root, search->cgroup);
    int r = path ? 0 : -ENOMEM;

    for (char *slash = path ? path + strlen(scan->root) : NULL; r >= 0 && slash;
         slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        r = mark(scan, path, IN_CREATE);
        *slash = '/';
    }
    return r ?: walk_cgroup(scan, path, MAX_CGROUPS, &search->pids);
}

/* Returns 1 if several have such an ID. What lies inside a container is not looked at. */
static int find_container(CgroupScan *scan, Search *search) {
    _cleanup_(strings_clear) Strings cgroups = {0};
    const char *id = search->request->container, *found = NULL;

    int r = strings_add(&cgroups, "%s", scan->root);
    for (size_t i = 0; r >= 0 && i < MIN(cgroups.count, MAX_CGROUPS); i++) {
        const char *path = cgroups.items[i], *name = path_basename(path);

        if (cgroup_is_container(name, id) && found)
            return error_set(&search->error, 1,
                             "several containers have an ID that starts with %s: %s and %s", id,
                             path_basename(found), name);
        if (cgroup_is_container(name, id))
            found = path;
        else if (!cgroup_is_container(name, "") && strlen(path) <= PATH_MAX - NAME_MAX)
            r = mark(scan, path, IN_CREATE) ?: list_children(path, &cgroups);
        r = r == -EACCES ? 0 : r;
    }
    return r >= 0 && found ? text_assign(&search->cgroup, found + strlen(scan->root)) : r;
}

/* In the unified, the hybrid and the legacy layout. */
static const char *find_root(void) {
    if (access("/sys/fs/cgroup/cgroup.procs", F_OK) == 0)
        return "/sys/fs/cgroup";
    return access("/sys/fs/cgroup/unified/cgroup.procs", F_OK) == 0 ? "/sys/fs/cgroup/unified"
                                                                    : "/sys/fs/cgroup/systemd";
}

static void conclude(Search *search, int r) {
    if (r > 0)
        search->result = -EINVAL;
    else if (r == -ENOSPC)
        search->result = error_set(&search->error, r,
                                   "cannot watch the cgroups; raise fs.inotify.max_user_watches");
    else if (r < 0)
        search->result = error_set_errno(&search->error, r, "cannot read the cgroups");
}

static void search_units(CgroupScan *scan) {
    if (!ARRAY_FIND(search, scan->searches, (*search)->request->unit))
        return;

    bool has_units = sd_booted() > 0;
    int r = has_units ? walk_slice(scan, scan->root) : 0;
    ARRAY_FOREACH(search, scan->searches)
        if ((*search)->request->unit && has_units)
            conclude(*search, r);
        else if ((*search)->request->unit)
            (*search)->result = error_set(&(*search)->error, -ESRCH,
                                          "this host does not run systemd, so it has no units");
}

static int compare_numbers(const void *a, const void *b) {
    return COMPARE(*(const int *)a, *(const int *)b);
}

void search_cgroups(const Searches *searches, CgroupMarks *marks) {
    _cleanup_(array_clear) __typeof__(marks->numbers) old = TAKE_STRUCT(marks->numbers);
    CgroupScan scan = {searches, marks, find_root()};

    search_units(&scan);
    ARRAY_FOREACH(each, searches) {
        Search *search = *each;

        int r = search->request->container && !search->cgroup ? find_container(&scan, search) : 0;
        conclude(search, r == 0 && search->cgroup ? walk_path(&scan, search) : r);
    }

    ARRAY_SORT(&marks->numbers, compare_numbers);
    ARRAY_FOREACH(number, &old)
        if (!ARRAY_SEARCH(&marks->numbers, number, compare_numbers))
            inotify_rm_watch(marks->inotify_fd, *number);
}

void cgroup_marks_clear(CgroupMarks *marks) {
    array_clear(&marks->numbers);
    closep(&marks->inotify_fd);
}

/* Finds a tree of processes in /proc, which lists the children of each thread. */
#include "common/hash.h"
#include "common/io.h"
#include "daemon/group/search.h"

enum { MAX_DESCENDANTS = 65536 };

typedef struct Seen {
    uint64_t pid;
    UT_hash_handle hh;
} Seen;

static int add_once(Search *search, Seen **seen, pid_t pid) {
    uint64_t key = (uint64_t)pid;

    if (HASH_GET(*seen, pid, &key) || search->pids.count == MAX_DESCENDANTS)
        return 0;
    return HASH_NEW(*seen, pid, &key) ? ARRAY_PUSH(&search->pids, pid) : -ENOMEM;
}

static int add_ancestor(Search *search, Seen **seen, Ancestor *ancestor) {
    _cleanup_(target_close) Target target = TARGET_NONE;

    int r = target_open(ancestor->pid, &target, &search->error);
    if (r < 0)
        return r == -ESRCH && ancestor->start ? 0 : r;

    uint64_t start = target_start_time(&target);
    *ancestor = (Ancestor){target.pid, ancestor->start ?: start};
    return start == ancestor->start ? add_once(search, seen, target.pid) : 0;
}

static int add_children(Search *search, Seen **seen, pid_t pid) {
    _cleanup_(target_close) Target target = TARGET_NONE;
    _cleanup_(array_clear) Tids tids = {0};
    Error gone;

    int r = target_open(pid, &target, &gone) < 0 ? 0 : target_list_threads(&target, &tids);
    ARRAY_FOREACH(tid, &tids) {
        _cleanup_close_ int thread_fd = target_open_thread(&target, *tid);
        _cleanup_free_ char *list = NULL;

        read_text_at(thread_fd, "children", MIB, &list);
        for (char *rest = list; r >= 0 && rest && *rest; rest += strspn(rest, " \n"))
            r = add_once(search, seen, (pid_t)strtol(rest, &rest, 10));
    }
    return r;
}

void search_descendants(Search *search) {
    Seen *seen = NULL;
    int r = 0;

    if (access("/proc/thread-self/children", R_OK) < 0)
        r = error_set(&search->error, -EOPNOTSUPP,
                      "this kernel does not list a process's children (CONFIG_PROC_CHILDREN)");
    ARRAY_FOREACH(ancestor, &search->ancestors)
        r = r < 0 ? r : add_ancestor(search, &seen, ancestor);
    for (size_t i = 0; r >= 0 && i < search->pids.count; i++)
        if ((r = add_children(search, &seen, search->pids.items[i])) < 0)
            error_format(&search->error, r, "cannot list a process's children");
    search->result = r == -ENOMEM ? error_oom(&search->error) : r;
    HASH_FREE(seen);
}

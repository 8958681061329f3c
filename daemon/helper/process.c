/* A worker's view of the traced process, through /proc. */
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "common/io.h"
#include "common/text.h"
#include "daemon/helper/operations.h"

static int explain(int code, Error *error) {
    if (code == -EACCES || code == -EPERM)
        return error_set(error, -EACCES,
                         "the kernel does not let you inspect the process (it holds capabilities "
                         "that you lack, or a security module forbids it)");
    if (code == -ENOENT || code == -ESRCH)
        return error_set(error, -ESRCH, "the process has exited");
    return error_set_errno(error, code, "cannot inspect the process");
}

SERVE(use_root, Nothing, Nothing) {
    closep(&context->thread_fd);
    closep(&context->root_fd);
    context->root_fd = TAKE_FD(context->in.fd);
    return 0;
}

SERVE(enter, Nothing, Nothing) {
    /* Opening maps takes the same right as the user's own perf_event_open() would. */
    _cleanup_close_ int maps_fd = openat(context->in.fd, "maps", O_RDONLY | O_CLOEXEC);
    int root_fd = maps_fd < 0 ? -1 : openat(context->in.fd, "root", O_PATH | O_CLOEXEC);
    if (root_fd < 0)
        return explain(negative_errno(), error);

    closep(&context->thread_fd);
    closep(&context->root_fd);
    context->thread_fd = TAKE_FD(context->in.fd);
    context->root_fd = root_fd;
    context->out.fd = dup(root_fd);
    return 0;
}

/* The kernel writes a newline in a path as \012, and escapes nothing else. */
static void unescape_path(char *path) {
    for (char *at = path; (at = strstr(at, "\\012")); at++) {
        *at = '\n';
        memmove(at + 1, at + 4, strlen(at + 4) + 1);
    }
}

/* "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH" */
static int add_if_executable(char *line, Mappings *mappings) {
    Mapping mapping = {0};

    mapping.start = strtoull(line, &line, 16);
    mapping.end = strtoull(line + 1, &line, 16);
    if (strnlen(line, 5) < 5 || line[3] != 'x')
        return 0;

    mapping.writable = line[2] == 'w';
    mapping.shared = line[4] == 's';
    mapping.offset = strtoull(line + 5, &line, 16);
    unsigned major_number = (unsigned)strtoul(line, &line, 16);
    mapping.device = makedev(major_number, (unsigned)strtoul(line + 1, &line, 16));
    mapping.inode = strtoull(line, &line, 10);

    line += strspn(line, " ");
    line[strcspn(line, "\n")] = '\0';
    if (streq(line, "[vsyscall]"))
        return 0;
    unescape_path(line);

    if (ARRAY_RESERVE(mappings, 1) < 0 || text_assign(&mapping.path, *line ? line : "//anon") < 0)
        return -ENOMEM;
    return ARRAY_PUSH(mappings, mapping);
}

int list_mappings(int dir_fd, const char *path, Mappings *ret, Error *error) {
    _cleanup_free_ char *line = NULL;
    size_t capacity = 0;

    int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    _cleanup_fclose_ FILE *maps = fd < 0 ? NULL : fdopen(fd, "r");
    if (!maps)
        return explain(negative_errno(), error);

    while (getline(&line, &capacity, maps) > 0)
        if (add_if_executable(line, ret) < 0)
            return error_oom(error);
    return 0;
}

SERVE(list_mappings, Nothing, Nothing) {
    _cleanup_(mappings_clear) Mappings mappings = {0};
    MappedRange range;

    int r = list_mappings(context->thread_fd, "maps", &mappings, error);
    ARRAY_FOREACH(mapping, &mappings) {
        mapped_range_from(mapping, &range);
        if (buffer_append(&context->out.bytes, &range,
                          offsetof(MappedRange, path) + strlen(range.path) + 1) < 0)
            return error_oom(error);
    }
    return r;
}

/* "NUMBER ARGUMENTS... SP IP" while the thread is blocked, and "running" otherwise. */
static int read_syscall(const Context *context, pid_t tid, char **ret) {
    char path[32];

    snprintf(path, sizeof(path), "../%d/syscall", tid);
    return read_text_at(context->thread_fd, path, KIB, ret);
}

/* Stopping the thread with ptrace would work while it runs too, but would make some calls fail. */
SERVE(find_stack_pointer, pid_t, uint64_t) {
    _cleanup_free_ char *call = NULL;

    int r = read_syscall(context, *request, &call);
    if (r < 0)
        return explain(r, error);

    const char *ip = strrchr(call, ' ');
    const char *sp = ip ? memrchr(call, ' ', (size_t)(ip - call)) : NULL;
    if (!sp)
        return error_set(error, -EAGAIN, "the thread is running");
    *reply = strtoull(sp, NULL, 16);
    return 0;
}

SERVE(read_word, uint64_t, uint64_t) {
    _cleanup_close_ int memory_fd = openat(context->thread_fd, "mem", O_RDONLY | O_CLOEXEC);

    if (memory_fd < 0)
        return explain(negative_errno(), error);
    if (pread(memory_fd, reply, sizeof(*reply), (off_t)*request) < 0)
        return error_set(error, -EFAULT, "nothing is mapped there");
    return 0;
}

SERVE(see_wait, Nothing, uint64_t) {
    static const long waits_for_input[] = {
        SYS_read,       SYS_readv,       SYS_recvfrom,     SYS_recvmsg, SYS_accept,
        SYS_accept4,    SYS_poll,        SYS_ppoll,        SYS_select,  SYS_pselect6,
        SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2,
    };
    _cleanup_(closedirp) DIR *threads = opendir_at(context->thread_fd, "..");

    for (const char *name; threads && !*reply && (name = dir_next(threads));) {
        _cleanup_free_ char *call = NULL, *status = NULL;
        _cleanup_free_ char *status_path = text_format("%s/status", name);

        /* A read from the disk is no such wait, and sleeps in another state. */
        if (!status_path || read_text_at(dirfd(threads), status_path, MIB, &status) < 0 ||
            !strstr(status, "\nState:\tS") ||
            read_syscall(context, (pid_t)strtol(name, NULL, 10), &call) < 0 || !strchr(call, ' '))
            continue;
        for (size_t i = 0; i < ELEMENTSOF(waits_for_input); i++)
            *reply |= strtol(call, NULL, 10) == waits_for_input[i];
    }
    return 0;
}

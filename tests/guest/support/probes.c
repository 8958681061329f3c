#include "tests/guest/support/probes.h"

#include <glob.h>
#include <sys/syscall.h>

#include "common/io.h"

enum { OPCODE_INT3 = 0xcc };

void await_idle(pid_t pid) {
    AWAIT(skip_prefix(read_text(format("/proc/%d/syscall", pid)),
                      format("%d 0x%x ", SYS_read, STDIN_FILENO)));
}

Child *start_idle(const char *path) {
    Child *process = target_start(ARGV(AS(ALICE), path));

    await_idle(process->pid);
    return process;
}

/* The line of /proc/PID/maps for a file's code. */
static const char *code_mapping(const Child *process, const char *path) {
    char *maps = read_text(format("/proc/%d/maps", process->pid));

    for (const char *line; (line = strsep(&maps, "\n"));)
        if (strstr(line, " r-xp ") && streq(strchr(line, '/') ?: "", path))
            return line;
    cr_assert_fail("process %d has not mapped %s", process->pid, path);
    abort();
}

Offsets breakpoints_in(const Child *process, const char *path) {
    _cleanup_close_ int memory = open(format("/proc/%d/mem", process->pid), O_RDONLY | O_CLOEXEC);
    char *rest;
    uint64_t start = strtoull(code_mapping(process, path), &rest, 16);
    uint64_t size = strtoull(rest + 1, &rest, 16) - start;
    uint64_t offset = strtoull(rest + strlen(" r-xp "), NULL, 16);
    _cleanup_free_ uint8_t *code = malloc(size);
    Bytes file = read_file(path);
    Offsets found = {0};

    cr_assert_eq(pread(memory, code, size, (off_t)start), (ssize_t)size);
    for (uint64_t at = offset; at < MIN(offset + size, file.size); at++) {
        if (code[at - offset] == file.data[at])
            continue;
        cr_assert_eq(code[at - offset], OPCODE_INT3, "%s differs at %#jx", path, at);
        cr_assert_geq(ARRAY_PUSH(&found, at), 0);
    }
    if (found.items)
        at_teardown(free, found.items);
    return found;
}

/* Looks in the store, as starting ptctl is slow in the guest. A draft's name begins with a dot. */
const char *first_recording(const char *session) {
    _cleanup_(globfree) glob_t found = {0};

    if (glob(format("/var/lib/pttrace/1001/*Z-%s", session), 0, NULL, &found) != 0)
        return NULL;
    return format("%s", found.gl_pathv[0]);
}

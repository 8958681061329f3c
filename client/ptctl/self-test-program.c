#include "client/ptctl/self-test-program.h"

#include <dlfcn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "client/runtime/pttrail.h"
#include "common/clock.h"
#include "common/io.h"

#define LIBPTTRAIL "libpttrail.so.1"
#define SLOW_LEAF_NS (25 * NS_PER_MS)

/* Loaded and not linked, or every run of ptctl would heed $PTTRAIL_FILE. */
static struct {
    __typeof__(pttrail_name) *name;
    __typeof__(pttrail_begin) *begin;
    __typeof__(pttrail_end) *end;
} trail;

static uint64_t leaf_ns;
static volatile uint64_t work;

/* Calling through a volatile pointer keeps the compiler from inlining or cloning the function. */
#define CALL(function, ...)                                   \
    do {                                                      \
        __typeof__(function) *volatile pointer_ = (function); \
        if (trail.name)                                       \
            trail.begin(trail.name(#function));               \
        pointer_(__VA_ARGS__);                                \
        if (trail.name)                                       \
            trail.end(trail.name(#function));                 \
    } while (0)

void self_test_leaf(void) {
    if (leaf_ns == 0)
        return;
    for (uint64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + leaf_ns;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (int i = 0; i < 100000; i++)
            work++;
}

void self_test_inner(void) {
    CALL(self_test_leaf);
    CALL(self_test_leaf);
}

void self_test_outer(void) {
    for (int i = 0; i < 3; i++)
        CALL(self_test_inner);
}

void self_test_probed(uint64_t argument) {
    work += argument;
}

static bool load_libpttrail(void) {
    unsetenv("PTTRAIL_FILE");

    void *library = dlopen(LIBPTTRAIL, RTLD_NOW) ?: dlopen(LIBDIR "/" LIBPTTRAIL, RTLD_NOW);
    if (!library)
        return false;

    trail.name = dlsym(library, "pttrail_name");
    trail.begin = dlsym(library, "pttrail_begin");
    trail.end = dlsym(library, "pttrail_end");
    return trail.name && trail.begin && trail.end;
}

/* The probed call comes last, as the snapshot that it triggers pauses the recording. */
static _Noreturn void serve(int fd, ProgramKind kind) {
    bool ready = kind != PROGRAM_WITH_SPANS || load_libpttrail();
    char go;

    leaf_ns = kind == PROGRAM_SLOW ? SLOW_LEAF_NS : 0;
    while (write_all(fd, &ready, 1) >= 0 && read_all(fd, &go, 1) == 1) {
        CALL(self_test_outer);
        CALL(self_test_probed, SELF_TEST_ARGUMENT);
    }
    _exit(EXIT_SUCCESS);
}

static int await_answer(const Program *program, Error *error) {
    bool ready;

    if (read_all(program->fd, &ready, 1) != 1)
        return error_set(error, -ECHILD, "the test program has died");
    return ready ? 0 : error_set(error, -ELIBACC, LIBPTTRAIL " is not installed");
}

int program_start(ProgramKind kind, Program *ret, Error *error) {
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_set_errno(error, negative_errno(), "cannot start the test program");

    _cleanup_close_ int ours = pair[0], theirs = pair[1];
    pid_t pid = fork();
    if (pid < 0)
        return error_set_errno(error, negative_errno(), "cannot start the test program");
    if (pid == 0) {
        close(ours);
        serve(theirs, kind);
    }

    close(TAKE_FD(theirs));
    *ret = (Program){pid, TAKE_FD(ours)};
    return await_answer(ret, error);
}

int program_run(const Program *program, Error *error) {
    send(program->fd, "", 1, MSG_NOSIGNAL);
    return await_answer(program, error);
}

void program_end(Program *program) {
    if (program->pid == 0)
        return;
    close(program->fd);
    waitpid(TAKE(program->pid, 0), NULL, 0);
}

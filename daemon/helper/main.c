/* The spawner's life, and a worker's. */
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "common/text.h"
#include "daemon/helper/history/worker.h"
#include "daemon/helper/operations.h"

static int become(const Identity *user, const Buffer *groups) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

    if (setgroups(groups->count / sizeof(gid_t), (const gid_t *)groups->items) < 0 ||
        setresgid(user->gid, user->gid, user->gid) < 0 ||
        setresuid(user->uid, user->uid, user->uid) < 0 || syscall(SYS_capset, &header, none) < 0)
        return negative_errno();
    return setuid(0) == 0 ? -EPERM : 0;
}

/* A daemon without root has only its own identity, and its workers keep that. */
SERVE(assume, Identity, Nothing) {
    int r = geteuid() == 0 && request->uid != 0 ? become(request, &context->in.bytes) : 0;

    if (r >= 0 && (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0))
        r = negative_errno();
    if (r < 0)
        return error_set_errno(error, r, "a worker cannot take the rights of uid %u", request->uid);
    return 0;
}

static int answer(const Context *context, int code, Bytes reply, const Error *error) {
    if (code < 0)
        return message_send(WORKER_SOCKET_FD, code, (Bytes){(const uint8_t *)error, sizeof(*error)},
                            &NO_ATTACHMENT);
    return message_send(WORKER_SOCKET_FD, 0, reply, &context->out);
}

// NOLINTBEGIN(bugprone-macro-parentheses): they are types
#define DISPATCH(name, Request, Reply, files)                                                 \
    if (message->code == OPERATION_##name && message->body.count == sizeof(Request)) {        \
        Reply reply;                                                                          \
        memset(&reply, 0, sizeof(reply));                                                     \
        *ret_code = serve_##name(context, (Request *)message->body.items, &reply, &error);    \
        return answer(context, *ret_code, (Bytes){(uint8_t *)&reply, sizeof(reply)}, &error); \
    }
// NOLINTEND(bugprone-macro-parentheses)

static int dispatch(Context *context, const Message *message, int *ret_code) {
    Error error = {""};

    WORKER_OPERATIONS(DISPATCH)
    return -EBADMSG;
}

/* The daemon gets the worker's pidfd first, to kill it by. */
static int greet(void) {
    _cleanup_(attachment_clear) Attachment pidfd = {pidfd_open(getpid(), 0)};

    return message_send(WORKER_SOCKET_FD, 0, (Bytes){0}, &pidfd);
}

static int serve(int socket_fd) {
    Context context = {-1, -1, TRAIL_ACCESS_NONE, .out = NO_ATTACHMENT};

    if (dup2(socket_fd, WORKER_SOCKET_FD) < 0)
        return EXIT_FAILURE;
    closefrom(WORKER_SOCKET_FD + 1);
    if (greet() < 0)
        return EXIT_FAILURE;

    for (bool first = true;; first = false) {
        _cleanup_(message_clear) Message request = {.with = NO_ATTACHMENT};
        int code = 0;

        if (context.history)
            history_worker_run(context.history);
        if (message_receive(WORKER_SOCKET_FD, UINT64_MAX, &request) < 0) {
            switcher_outlive_daemon(&context);
            return EXIT_SUCCESS;
        }
        context.in = TAKE(request.with, NO_ATTACHMENT);
        if (first != (request.code == OPERATION_assume) ||
            dispatch(&context, &request, &code) < 0 || (first && code < 0))
            return EXIT_FAILURE;
        attachment_clear(&context.in);
        attachment_clear(&context.out);
    }
}

int main(int argc, _unused_ char **argv) {
    if (argc > 1 || fcntl(WORKER_SOCKET_FD, F_GETFD) < 0) {
        print_note("this program is for pttraced to run");
        return EXIT_FAILURE;
    }
    prctl(PR_SET_NAME, WORKER_PROGRAM);
    closefrom(WORKER_SOCKET_FD + 1);
    signal(SIGCHLD, SIG_IGN);
    if (chdir("/") < 0)
        return EXIT_FAILURE;

    for (;;) {
        _cleanup_(message_clear) Message request = {.with = NO_ATTACHMENT};

        if (message_receive(WORKER_SOCKET_FD, UINT64_MAX, &request) < 0)
            _exit(EXIT_SUCCESS);
        if (request.with.fd >= 0 && fork() == 0)
            _exit(serve(request.with.fd));
    }
}

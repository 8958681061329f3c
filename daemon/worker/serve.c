/* A worker process's life: take the user's rights, then answer until the daemon hangs up. */
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>

#include "common/text.h"
#include "daemon/worker/operations.h"
#include "daemon/worker/worker.h"

static int serve_assume(_unused_ Subject *subject, Message *request, _unused_ Message *reply,
                        Error *error) {
    int r = credentials_assume(&request->credentials, error);

    prctl(PR_SET_PDEATHSIG, SIGKILL); /* Only now, as a change of credentials clears it. */
    return r;
}

static OperationHandler *const handlers[] = {
    [OPERATION_ASSUME] = serve_assume,
    [OPERATION_ENTER] = serve_enter,
    [OPERATION_USE_ROOT] = serve_use_root,
    [OPERATION_LIST_MAPPINGS] = serve_list_mappings,
    [OPERATION_OPEN_IMAGE] = serve_open_image,
    [OPERATION_READ_IMAGE] = serve_read_image,
    [OPERATION_READ_SLEEPER] = serve_read_sleeper,
    [OPERATION_FIND_FUNCTION] = serve_find_function,
    [OPERATION_OPEN_TMP] = serve_open_tmp,
    [OPERATION_OPEN_PERF_MAP] = serve_open_perf_map,
    [OPERATION_READ_PERF_MAP] = serve_read_perf_map,
    [OPERATION_READ_PAGES] = serve_read_pages,
    [OPERATION_OPEN_TRAIL] = serve_open_trail,
    [OPERATION_FIND_PROBES] = serve_find_probes,
    [OPERATION_FIND_NEAR_NAMES] = serve_find_near_names,
    [OPERATION_CHECK_SITES] = serve_check_sites,
    [OPERATION_SEE_WAIT] = serve_see_wait,
    [OPERATION_READ_WORD] = serve_read_word,
    [OPERATION_RUN_COMMAND] = serve_run_command,
};

static int greet(void) {
    _cleanup_(message_clear) Message greeting = {.has_fd = true, .fd = pidfd_open(getpid(), 0)};

    return message_send(WORKER_SOCKET_FD, &greeting);
}

static int serve(int socket_fd) {
    Subject subject = {-1, -1};

    if (dup2(socket_fd, WORKER_SOCKET_FD) < 0)
        return EXIT_FAILURE;
    closefrom(WORKER_SOCKET_FD + 1);
    if (greet() < 0)
        return EXIT_FAILURE;

    for (bool first = true;; first = false) {
        _cleanup_(message_clear) Message request = {0}, reply = {0};
        Error error;

        if (message_receive(WORKER_SOCKET_FD, UINT64_MAX, &request) < 0)
            return EXIT_SUCCESS;
        if (first != (request.operation == OPERATION_ASSUME))
            return EXIT_FAILURE;

        reply.code = handlers[request.operation](&subject, &request, &reply, &error);
        if (reply.code < 0)
            text_assign(&reply.text, error.text);
        if (message_send(WORKER_SOCKET_FD, &reply) < 0 || (first && reply.code < 0))
            return EXIT_FAILURE;
    }
}

int spawner_serve(void) {
    closefrom(WORKER_SOCKET_FD + 1);
    signal(SIGCHLD, SIG_IGN);
    if (chdir("/") < 0)
        return EXIT_FAILURE;

    for (;;) {
        _cleanup_(message_clear) Message request = {0};

        if (message_receive(WORKER_SOCKET_FD, UINT64_MAX, &request) < 0)
            return EXIT_SUCCESS;
        if (request.has_fd && fork() == 0)
            _exit(serve(request.fd));
    }
}

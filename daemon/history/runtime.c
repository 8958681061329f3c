/*
 * A worker that has found a runtime among a process's binaries (common/runtimes/runtime.h) is given
 * a descriptor for the process's memory, to read names through. That yields nothing after an exec,
 * and a snapshot checks the owner's right again before any of those names is released.
 */
#include "daemon/history/domain.h"

int history_start_runtime(History *history, Error *error) {
    _cleanup_close_ int fd = history->hooked ? history_open_memory(history) : -1;
    RuntimeStart request = {history->settings.session};
    RuntimeHook hook;
    Error ignored;

    /* The descriptor is for the program of its moment, so the right is checked afterwards. */
    if (fd >= 0 && sleepers_check_right(history->tracee, &ignored) < 0)
        closep(&fd);
    request.is_forbidden = histories_check_reading(history->domain->histories,
                                                   history->tracee->owner.uid, &ignored) < 0;

    int r =
        call_start_runtime(history->domain->worker, &request, (Attachment){fd}, &hook, NULL, error);
    if (r < 0 || !history->hooked)
        return r;

    /* The hooks go by `walker`, so that comes last. */
    RuntimeHook *shared = &history->hooked->runtime;
    uint32_t walker = TAKE(hook.walker, 0);
    *shared = hook;
    __atomic_store_n(&shared->walker, walker, __ATOMIC_RELEASE);
    return 0;
}

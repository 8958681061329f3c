/* Has the worker read a Go process's parked goroutines. It keeps no descriptor for that. */
#include "daemon/history/domain.h"

int goroutines_send_look(History *history, GoroutineLook look, int memory_fd, Error *error) {
    Error ignored;

    look.session = history->settings.session;
    look.is_forbidden = histories_check_reading(history->domain->histories,
                                                history->tracee->owner.uid, &ignored) < 0;
    return history_ensure_known(history, error)
               ?: call_look_at_goroutines(history->domain->worker, &look, (Attachment){memory_fd},
                                          NULL, NULL, error);
}

int history_look_at_goroutines(History *history, GoroutineLook look, Error *error) {
    _cleanup_close_ int fd = history_open_memory(history);
    if (fd < 0)
        return 0;

    /* The descriptor is for the program of its moment, so the right is checked afterwards. */
    int r = sleepers_check_right(history->tracee, error);
    if (r < 0)
        return r;

    DOMAIN_CALL_SCOPE(history->domain);
    r = goroutines_send_look(history, look, fd, error);

    /* It would have outlasted a change of rights. */
    return r >= 0 && sleepers_check_right(history->tracee, error) == -EACCES ? -EACCES : r;
}

/* The runtime's part in a process's life: start, fork, exec and exit. */
#include <cpuid.h>

#include "client/runtime/runtime.h"

static const _Atomic uint32_t never_recording;

const _Atomic uint32_t *pttrail_state = &never_recording;

/* A hidden name for it, which hot-path.S can read with one load less. */
extern const _Atomic uint32_t *own_state __attribute__((alias("pttrail_state")));

Runtime runtime;
bool cpu_has_xsave;

/* A handler that ran in a new child before after_fork() would write to the parent's ring. */
static __thread Hush before_forking __attribute__((tls_model("initial-exec")));

static void before_fork(void) {
    before_forking = hush();
}

static void after_fork_in_parent(void) {
    unhush(&before_forking);
}

/* A child is not its parent's session's to record. It gets an area of its own, or goes on in the
 * file. */
static void after_fork(void) {
    _cleanup_(unhush) _unused_ const Hush hushed = before_forking;

    pthread_mutex_init(&runtime.lock, NULL);
    runtime.pid = getpid();
    if (!runtime.control)
        return;

    writers_after_fork();
    if (runtime.to_file) {
        file_start_run();
    } else if (area_renew() < 0) {
        pttrail_state = &never_recording;
        runtime.control = NULL;
    }
}

static void start(void) {
    const char *file = secure_getenv("PTTRAIL_FILE");
    unsigned unused, features;

    __cpuid(1, unused, unused, features, unused);
    cpu_has_xsave = features & bit_OSXSAVE;
    pthread_mutex_init(&runtime.lock, NULL);
    runtime.pid = getpid();
    runtime.to_file = file && *file && file_open(file);
    if (writers_init() < 0 || pthread_atfork(before_fork, after_fork_in_parent, after_fork) != 0 ||
        at_quick_exit(pttrail_before_exit) != 0 ||
        (runtime.to_file ? area_open_private() : area_open()) < 0)
        return;

    if (runtime.to_file)
        file_start_run();
    pttrail_state = &runtime.control->header.state;
}

__attribute__((constructor(101))) void runtime_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    HUSHED;

    pthread_once(&once, start);
}

bool is_running_here(void) {
    return runtime.control && getpid() == runtime.pid;
}

void pttrail_on_module(void) {
    runtime_start();
    if (is_running_here() && runtime.to_file)
        file_write_modules();
}

void pttrail_before_exec(void) {
    if (!is_running_here())
        return;
    if (runtime.to_file)
        file_finish_run();
    else if (*pttrail_state)
        area_keep_across_exec(true);
}

void pttrail_after_exec(void) {
    if (!is_running_here())
        return;
    if (!runtime.to_file)
        area_keep_across_exec(false);
    else if (writer_ring() && writer_ring()->events)
        file_take_ring(writer_ring());
}

void pttrail_before_exit(void) {
    if (is_running_here() && runtime.to_file)
        file_finish_run();
}

/* After the destructors of all that is instrumented. Some of it may lack our hooks' announcement.
 */
__attribute__((destructor(101))) static void finish(void) {
    pttrail_on_module();
    pttrail_before_exit();
}

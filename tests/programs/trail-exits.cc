// Each way to leave a frame without returning from it. A REST follows, which is not that frame's.
#include <coroutine>
#include <csetjmp>
#include <cstdlib>
#include <pttrail.h>
#include <stdexcept>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define APART extern "C" __attribute__((noinline))

// The barrier keeps a compiler from making a tail call.
#define KEEP_FRAME __asm__ volatile("" ::: "memory")
#define REST          \
    do {              \
        usleep(5000); \
        KEEP_FRAME;   \
    } while (0)

static volatile bool always = true;
static sigjmp_buf landing;

// Jumps

APART void leap(int how) {
    if (how == 0)
        longjmp(landing, 1);
    if (how == 1)
        _longjmp(landing, 1);
    if (always)
        siglongjmp(landing, 1);
}

APART void dive(int how) {
    leap(how);
    KEEP_FRAME;
}

APART void jumps(int how) {
    if (sigsetjmp(landing, 0) == 0)
        dive(how);
    REST;
}

// Exceptions

APART void parse() {
    if (always)
        throw 1;
}

APART void load() {
    parse();
    KEEP_FRAME;
}

APART void catches() {
    try {
        load();
    } catch (int) {
        REST;
    }
}

APART void pass_on() {
    try {
        load();
    } catch (int) {
        REST;
        throw;
    }
}

APART void catches_again() {
    try {
        pass_on();
    } catch (int) {
        REST;
    }
}

APART void ask_library() {
    REST;
    if (always)
        std::__throw_length_error("from code that was built without the flags");
}

APART void catches_from_library() {
    try {
        ask_library();
    } catch (const std::length_error &) {
        REST;
    }
}

APART void clean_up() {
    REST;
}

struct Guard {
    __attribute__((always_inline)) PTTRAIL_SKIP ~Guard() {
        clean_up();
    }
};

APART void guarded() {
    Guard guard;

    load();
}

APART void cleans_up() {
    try {
        guarded();
    } catch (int) {
        KEEP_FRAME;
    }
}

// vfork

APART void child_exec() {
    execl("/bin/true", "true", nullptr);
    _exit(1);
}

APART void vforks() {
    pid_t pid = vfork();

    if (pid == 0)
        child_exec();
    waitpid(pid, nullptr, 0);
    REST;
}

// Contexts

static ucontext_t scheduler, fibers[2];

APART void yield(int fiber) {
    swapcontext(&fibers[fiber], &scheduler);
    KEEP_FRAME;
}

APART void step_low() {
    yield(0);
    REST;
}

APART void step_high() {
    yield(1);
    REST;
}

APART void fiber_low() {
    step_low();
    REST;
}

APART void fiber_high() {
    step_high();
    REST;
}

APART void run_fiber(int fiber) {
    swapcontext(&scheduler, &fibers[fiber]);
    REST;
}

// One stack lies below the thread's frames, and one among them.
APART void switches() {
    static char low[64 << 10];
    char high[sizeof(low)];

    for (int fiber = 0; fiber < 2; fiber++) {
        getcontext(&fibers[fiber]);
        fibers[fiber].uc_stack = {fiber ? high : low, 0, sizeof(low)};
        fibers[fiber].uc_link = &scheduler;
        makecontext(&fibers[fiber], fiber ? fiber_high : fiber_low, 0);
    }
    for (int turn = 0; turn < 4; turn++)
        run_fiber(turn % 2);
    REST;
}

// Coroutines

struct Task {
    struct promise_type {
        Task get_return_object() {
            return {std::coroutine_handle<promise_type>::from_promise(*this)};
        }
        std::suspend_always initial_suspend() {
            return {};
        }
        std::suspend_always final_suspend() noexcept {
            return {};
        }
        void return_void() {
        }
        void unhandled_exception() {
            abort();
        }
    };
    std::coroutine_handle<promise_type> handle;
};

APART void in_coroutine() {
    REST;
}

__attribute__((noinline)) Task serve() {
    for (int round = 0; round < 2; round++) {
        in_coroutine();
        REST;
        co_await std::suspend_always{};
    }
}

APART void resume_task(Task task) {
    __builtin_coro_resume(task.handle.address());
    REST;
}

APART void awaits() {
    Task task = serve();

    REST;
    while (!task.handle.done())
        resume_task(task);
    task.handle.destroy();
    REST;
}

int main() {
    for (int how = 0; how < 3; how++)
        jumps(how);
    catches();
    catches_again();
    catches_from_library();
    cleans_up();
    vforks();
    switches();
    awaits();
    REST;
}

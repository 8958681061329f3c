// A coroutine that is quick to create, and slow in its third resumption.
#include <coroutine>
#include <unistd.h>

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
        }
    };
    std::coroutine_handle<promise_type> handle;
};

__attribute__((noinline)) Task serve(int rounds) {
    for (int round = 0; round < rounds; round++) {
        usleep(round == 2 ? 3000000 : 0);
        co_await std::suspend_always{};
    }
}

int main() {
    Task task = serve(4);

    while (!task.handle.done())
        task.handle.resume();
    task.handle.destroy();
}

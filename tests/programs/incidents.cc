// Like incidents.c, with exceptions: each line is "WAY MILLISECONDS".
#include <iostream>
#include <stdexcept>
#include <string>
#include <unistd.h>

namespace shop {

int cleanups;

struct Guard {
    ~Guard() {
        cleanups++;
    }
};

[[gnu::noinline]] void fail(unsigned ms) {
    usleep(ms * 1000);
    throw std::runtime_error("sold out");
}

[[gnu::noinline]] void work(unsigned ms) {
    const Guard guard;

    fail(ms);
}

// The exception never leaves it, so the call goes on afterwards.
[[gnu::noinline]] void recover(unsigned ms) {
    try {
        work(0);
    } catch (const std::runtime_error &) {
        cleanups += usleep(ms * 1000);
    }
}

} // namespace shop

int main() {
    std::string way;

    std::cout << "ready" << std::endl;
    for (unsigned ms = 0; std::cin >> way >> ms;) {
        try {
            way == "recover" ? shop::recover(ms) : shop::work(ms);
        } catch (const std::runtime_error &error) {
            std::cerr << error.what() << " after " << shop::cleanups << " cleanups\n";
        }
        std::cout << "done" << std::endl;
    }
}

/* A service for the tests of units. SIGUSR1 makes it fork a worker, and SIGUSR2 is a request. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

void handle_request(void);

__attribute__((noinline)) void handle_request(void) {
    usleep(1000);
}

int main(void) {
    sigset_t orders;

    sigemptyset(&orders);
    sigaddset(&orders, SIGUSR1);
    sigaddset(&orders, SIGUSR2);
    sigprocmask(SIG_BLOCK, &orders, NULL);
    signal(SIGCHLD, SIG_IGN);

    for (int order; sigwait(&orders, &order) == 0;) {
        if (order == SIGUSR2)
            handle_request();
        else if (fork() < 0)
            abort();
    }
}

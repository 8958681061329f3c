/*
 * A server for Prometheus to watch. It prints its port, answers every connection with its metrics,
 * and keeps itself busy with requests. Those turn slow once a line comes on its input.
 */
#include <arpa/inet.h>
#include <err.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/programs/spin.h"

static volatile bool index_is_stale;
static volatile unsigned long requests;
static double seconds;

SPINNER(rebuild_index)

void handle_request(void);
__attribute__((noinline)) void handle_request(void) {
    if (index_is_stale)
        rebuild_index();
    requests++;
}

static double now(void) {
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void serve_metrics(int listener) {
    int fd = accept(listener, NULL, NULL);
    char request[4096];

    if (read(fd, request, sizeof(request)) > 0)
        dprintf(fd,
                "HTTP/1.0 200 OK\r\nContent-Type: text/plain; version=0.0.4\r\n\r\n"
                "http_request_duration_seconds_sum %f\nhttp_request_duration_seconds_count %lu\n",
                seconds, requests);
    close(fd);
}

int main(void) {
    struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM, 0);

    if (bind(listener, (struct sockaddr *)&address, size) < 0 || listen(listener, 8) < 0 ||
        getsockname(listener, (struct sockaddr *)&address, &size) < 0)
        err(1, "cannot listen");
    dprintf(STDOUT_FILENO, "%u\n", ntohs(address.sin_port));

    for (struct pollfd fds[] = {{listener, POLLIN}, {STDIN_FILENO, POLLIN}};;) {
        poll(fds, index_is_stale ? 1 : 2, 20);
        if (fds[0].revents)
            serve_metrics(listener);
        index_is_stale = fds[1].revents != 0;

        double began = now();
        handle_request();
        seconds += now() - began;
    }
}

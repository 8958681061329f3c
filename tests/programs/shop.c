/*
 * A server for Prometheus to watch. It prints its port, answers every connection with its metrics,
 * and keeps itself busy with requests. The line "turn slow" on its input makes all later ones slow,
 * and "stall" makes the next one take over half a second.
 */
#include <arpa/inet.h>
#include <err.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/programs/spin.h"

static volatile int stale_shards; /* Each takes 50 ms to rebuild. */
static volatile unsigned long requests;
static unsigned long within_half_a_second, within_a_second;
static double seconds;

SPINNER(rebuild_index)

void handle_request(void);
__attribute__((noinline)) void handle_request(void) {
    for (int shard = 0; shard < stale_shards; shard++)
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
                "http_request_duration_seconds_sum %f\nhttp_request_duration_seconds_count %lu\n"
                "http_request_duration_seconds_bucket{le=\"0.5\"} %lu\n"
                "http_request_duration_seconds_bucket{le=\"1\"} %lu\n"
                "http_request_duration_seconds_bucket{le=\"+Inf\"} %lu\n",
                seconds, requests, within_half_a_second, within_a_second, requests);
    close(fd);
}

static void time_request(void) {
    double began = now();

    handle_request();

    double taken = now() - began;
    seconds += taken;
    within_half_a_second += taken <= 0.5;
    within_a_second += taken <= 1;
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
        char line[64] = "";

        poll(fds, 2, 20);
        if (fds[0].revents)
            serve_metrics(listener);
        if (fds[1].revents && !fgets(line, sizeof(line), stdin))
            return 0;

        int usual = strcmp(line, "turn slow\n") == 0 ? 1 : stale_shards;
        stale_shards = strcmp(line, "stall\n") == 0 ? 14 : usual;
        time_request();
        stale_shards = usual;
    }
}

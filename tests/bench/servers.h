/* Debian's servers on loopback. */
#pragma once

#include "tests/bench/subject.h"

typedef struct Server {
    const char *name;
    pid_t pid; /* Of the process that serves the client. */
    pid_t leader, client;
    char *port, *directory;
    double (*count_requests)(const struct Server *server);
    void (*start_client)(struct Server *server);
    const _Atomic uint64_t *laps; /* Where a loop without a client counts them. */
    const struct Server *twin;    /* Another like it, to compare with. */
} Server;

Server redis_start(void);
Server nginx_start(void);
Server postgresql_start(void);

/* Gives it one client that never pauses, and has the two share a CPU. */
Server server_keep_busy(Server server);

int server_connect(const Server *server);
void server_stop(Server *server);

/* Runs a command of Redis, and discards the answer. */
#define redis_do(server, ...) run_command(ARGV("redis-cli", "-p", (server)->port, __VA_ARGS__))

/* Holds a worker of the test's own daemon with ptrace, so that a request stands still midway. */
#pragma once

#include "tests/support/daemon.h"

pid_t spawner_of(const Child *daemon);

/*
 * Starts a ptctl and returns it, with its worker stopped just before that worker's answer number
 * `answer`. The first tells that it has the user's rights. `*ret_worker` is 0 if it gave fewer.
 * The daemon must have no other request, and no other session.
 */
Child *trap_request(const Child *daemon, unsigned answer, const char *const *argv,
                    pid_t *ret_worker);

#define trap_ptctl(daemon, answer, ret_worker, ...) \
    trap_request(daemon, answer, ARGV(product("ptctl"), __VA_ARGS__), ret_worker)

/* Lets it give one answer. False if it ends before the next. */
bool trap_next_answer(pid_t worker);

void trap_release(pid_t worker);
void trap_await_death(pid_t worker);

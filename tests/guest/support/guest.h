/*
 * The guest as its tests see it. They run as root, one at a time, beside the installed service.
 * Alice and Bob are in the group pttrace; Carol is not.
 */
#pragma once

#include "common/clock.h"
#include "tests/support/daemon.h"

#define ALICE "alice"
#define BOB "bob"
#define CAROL "carol"

#define PTCTL (BIN_DIR "/ptctl")
#define PTTRACED (BIN_DIR "/pttraced")

#define GUEST_SUITE(name) \
    TestSuite(name, .init = guest_setup, .fini = support_teardown, .timeout = TEST_TIMEOUT_S)

/* Refuses to go on outside the guest. Every session is stopped when the test ends. */
void guest_setup(void);

/* The words that run the rest of a command line as `user`. BusyBox has a lesser setpriv. */
#define AS(user) "/usr/bin/setpriv", "--reuid", user, "--regid", user, "--init-groups"

#define ptctl_as(user, ...) run(AS(user), PTCTL, __VA_ARGS__)
#define systemctl(...) ok(run("systemctl", __VA_ARGS__))

/* A property of a unit, such as "MainPID". */
char *unit_property(const char *unit, const char *name);

/* Starts the daemon if need be. */
pid_t daemon_pid(void);

/* Stops a process until the test ends, or until resume() is given the result. */
void *suspend(pid_t pid);
void resume(void *pid);

/* Writes to a file of /proc or /sys, and puts the old value back when the test ends. */
void set_for_test(const char *path, const char *value);

/* Takes a snapshot as `user`, and returns the recording's path. */
char *snapshot_as(const char *user, const char *which);

/* The events that `user` decodes from a recording. */
json_object *events_as(const char *user, const char *recording);

/* Asserts the names of all of one thread's calls, given in order with a space between them. */
void assert_calls(json_object *events, pid_t tid, const char *expected);

/* The recording's PT bytes for one thread. */
Bytes ring_in(const char *recording, pid_t tid);

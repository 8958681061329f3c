/* A private pttrace-alerts for one test, and curl to talk to it. */
#pragma once

#include "tests/support/puppet.h"

#define TOKEN "s3cret-t0ken"
#define AUTHORIZED "-H", ("Authorization: Bearer " TOKEN)

typedef struct Receiver {
    Child *child;
    const char *url;
} Receiver;

/* The token is in scratch("token"), which gets TOKEN unless the test has written it. */
const char *const *receiver_command(const char *configuration);

/* Waits until it listens, on a free port. At teardown it must exit cleanly. */
Receiver receiver_start(const char *configuration);

/* For one that the test started from receiver_command(). It must exit cleanly. Returns its log. */
const char *receiver_stop(Child *child);

/* Starts a daemon with a session called "web", which has the label service=shop. */
void start_web_session(void);
int64_t snapshots_of(const char *session);

/* A copy with " for each ', so that JSON is easy to write. */
char *requote(const char *text);

/* Each returns the HTTP status, and leaves the answer's body in scratch("answer"). */
#define request(receiver, path, ...) receiver_request(receiver, path, ARGV("-s", ##__VA_ARGS__))
int receiver_request(Receiver receiver, const char *path, const char *const *options);
int post(Receiver receiver, const char *body);

int64_t metric(Receiver receiver, const char *name);

/* Waits until no fewer alerts have come to this outcome, and asserts that no more have. */
void await_outcome(Receiver receiver, const char *outcome, int64_t count);

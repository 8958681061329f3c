/* An HTTP server on loopback, within the test's process, that answers as it is told to. */
#pragma once

#include "tests/support/support.h"

typedef struct Mock Mock;

/* For 127.0.0.1, signed by itself. */
typedef struct Certificate {
    const char *path;
    const char *key;
} Certificate;

Certificate certificate_make(const char *name);

/*
 * Takes a port, which refuses connections until mock_listen(). It serves TLS if it has a
 * certificate. Its first answer is 200 and an empty JSON array.
 */
Mock *mock_new(const Certificate *certificate);
Mock *mock_listen(Mock *mock);
const char *mock_url(const Mock *mock);

/* With this status, requests wait until it is given another. */
enum { MOCK_HANGS = 0 };

/* For a redirect, `body` is also the Location. */
void mock_answer(Mock *mock, unsigned status, const char *body);

/* Waits until so many more requests have come. */
void mock_await(Mock *mock, size_t requests);

/* All that it was sent: a line for each request's path, each argument, header and body. */
const char *mock_heard(Mock *mock);

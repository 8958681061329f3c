/* Alerts as Alertmanager posts them, for the tests of pttrace-alerts. */
#pragma once

#include "tests/system/receiver.h"

/* `labels` are members of a JSON object, with ' for ". */
char *alert_with(const char *status, const char *id, const char *start, const char *labels);
char *alert(const char *id, const char *labels);

/* The body of a request with these alerts, which have commas between them. */
char *webhook(const char *alerts);

/* Posts them, and asserts that they are accepted. */
void deliver(Receiver receiver, const char *alerts);

/* A receiver beside the daemon and session of start_web_session(). */
Receiver start_with_session(const char *configuration);

bool logged(Receiver receiver, const char *text);

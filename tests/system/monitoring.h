/* The real Prometheus and Alertmanager on loopback, set up from the shipped examples. */
#pragma once

#include "tests/system/receiver.h"

/* Copies a file of etc/ to the scratch directory through sed, and returns the copy's path. */
const char *adapt(const char *name, const char *sed_script);

/* Starts a server, and returns what follows `announcement` on the first line of its log with it. */
const char *server_start(const char *announcement, const char *const *argv);

/* Each returns its address, as 127.0.0.1:PORT. */
const char *alertmanager_start(const char *config);
const char *prometheus_start(const char *config);

/* A sed script that points alertmanager.yml and prometheus.yml at this receiver. */
const char *lead_to(Receiver receiver);

/* Posts JSON, in which ' stands for ", to a path below Alertmanager's /api/v2/. */
void alertmanager_post(const char *address, const char *path, const char *json);

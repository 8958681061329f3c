/* The methods of the control socket. */
#pragma once

#include "daemon/control/connection.h"
#include "daemon/session/session.h"

/* `request` is the method's parameters, checked and read. A handler may take from it. */
typedef void MethodHandler(Call *call, void *request);

void methods_dispatch(Call *call, const char *method, json_object *parameters);

/* The schema of its parameters. NULL if there is no such method. */
const Schema *methods_parameters(const char *name);

/* The server's `announce`. Each is told only of sessions that they may see. */
void methods_tell_watchers(SessionObserver *self, const WatchReply *reply);

/* Ends a call with the declared error that suits a negative errno. */
void call_fail_errno(Call *call, int code, const Error *error);

MethodHandler method_snapshot, method_stop, method_arm; /* batch.c */
MethodHandler method_counters;                          /* counters.c */
MethodHandler method_diagnose;                          /* diagnose.c */
MethodHandler method_recordings, method_remove;         /* recordings.c */

/* The options that `attach` and `run` share. */
#pragma once

#include "client/ptctl/remote.h"

typedef struct AttachSettings {
    Remote remote;
    AttachRequest request;
} AttachSettings;

extern const Option attach_options[];

static inline void attach_settings_clear(AttachSettings *settings) {
    attach_request_clear(&settings->request);
}

/* Attaches to request->pid, and passes the daemon's notes on to stderr. */
int attach_and_tell(Client *client, const AttachRequest *request, AttachReply *ret, Error *error);

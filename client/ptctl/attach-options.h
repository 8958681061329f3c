/* The options that `attach` and `run` share. */
#pragma once

#include "client/ptctl/remote.h"
#include "proto/attach-options.h"

typedef struct AttachSettings {
    Remote remote;
    AttachRequest request;
} AttachSettings;

static inline void attach_settings_clear(AttachSettings *settings) {
    attach_request_clear(&settings->request);
}

/* Attaches to the request's pid or unit, and passes the daemon's notes on to stderr. */
int attach_and_tell(Client *client, const AttachRequest *request, AttachReply *ret, Error *error);

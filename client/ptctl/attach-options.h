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

/* Attaches, and passes on to stderr those of the daemon's notes that have not been `told` yet. */
int attach_and_tell(Client *client, const AttachRequest *request, AttachReply *ret, Strings *told,
                    Error *error);

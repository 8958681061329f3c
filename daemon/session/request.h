/* Checks an attach request's options and settles its session's name. */
#pragma once

#include "daemon/session/session.h"

/* The engines asked for by name. None means `auto`. */
typedef struct EngineChoice {
    const EngineType *types[MAX_ENGINES];
    size_t count;
} EngineChoice;

int request_check(const AttachRequest *request, EngineChoice *ret, Error *error);

/*
 * Fills in the name if there is none. -EALREADY if the user records this process already, and
 * -EEXIST if they use the name. Other users' sessions do not count, so nothing is told of them.
 */
int request_claim_name(AttachRequest *request, const Sessions *sessions, uid_t owner,
                       const Target *target, Error *error);

/* Whether the user has a session of this name. The second gives -EEXIST if so. */
bool request_name_is_taken(const Sessions *sessions, uid_t owner, const char *name);
int request_check_name_is_free(const Sessions *sessions, uid_t owner, const char *name,
                               Error *error);

/* Puts "_" for each byte that cannot be in a name. */
void request_mend_name(char *text);

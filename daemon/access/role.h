/* Which methods a caller may call at all. Which sessions those reach is credentials_cover()'s. */
#pragma once

#include "daemon/access/credentials.h"

typedef enum Right {
    RIGHT_CONNECT = 1 << 0,  /* Read the interface. */
    RIGHT_COUNTERS = 1 << 1, /* Read totals, which name no session. */
    RIGHT_TRIGGER = 1 << 2,  /* Snapshot and arm. */
    RIGHT_RECORD = 1 << 3,   /* Begin and end sessions, and learn what they and recordings hold. */
} Right;

typedef enum Role { ROLE_USER, ROLE_ALERTS } Role;

#define NO_ALERTS_USER ((uid_t)-1)

/* `name` may be a number. If it is NULL, the usual account is taken if there is one. Blocks. */
int role_find_alerts_user(const char *name, uid_t *ret, Error *error);

Role role_of_caller(const Credentials *caller, uid_t alerts_user);
bool role_has(Role role, Right right);

/* Whose sessions the caller's rights extend to: the alert account's, to all that root's do. */
const Credentials *role_reach(Role role, const Credentials *caller);

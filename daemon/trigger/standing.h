/*
 * Standing orders: what Arm has asked for, kept for its time. An order for one process reaches the
 * session that a restarted daemon gives it. An order for a group also reaches its later processes.
 */
#pragma once

#include "daemon/trigger/arm.h"

int standing_new(TriggerHub *hub, Sessions *sessions, Standing **ret, Error *error);

/* From now on, a session that ends leaves its orders to the next daemon. */
void standing_stop(Standing *standing);
void standing_free(Standing *standing);

/* These two merge the request with any earlier order for the same function. */
int standing_add_for_session(Standing *standing, const Session *session, const ArmRequest *request);
int standing_add_for_group(Standing *standing, uid_t owner, const char *group,
                           const ArmRequest *request);

/* Writes the orders to the store, and then calls `saved`, which may be NULL. */
void standing_save(Standing *standing, void (*saved)(void *context), void *context);

/* Gives a session that has just begun what has been ordered for it. */
void standing_carry_out(Triggers *triggers);

void standing_cancel_for_session(Standing *standing, const Session *session);
void standing_cancel_for_group(Standing *standing, uid_t owner, const char *group);

/*
 * The latest alerts that were carried out, so that their repeats can be dropped. With a state
 * directory they outlive the receiver, in a file with a hexadecimal alert_identity() on each line.
 */
#pragma once

#include "client/alerts/config.h"
#include "client/alerts/recent.h"

typedef struct Handled {
    Recent identities;
    char *path;   /* NULL if they are in memory only. */
    bool unsaved; /* The last write failed, and the log has said so. */
} Handled;

/* `handled` is zeroed. Clear it whether or not this fails. */
int handled_open(Handled *handled, const AlertsConfig *config, Error *error);
void handled_clear(Handled *handled);

bool handled_has(Handled *handled, uint64_t identity);

/* One that is not `lasting` is forgotten at a restart. */
void handled_add(Handled *handled, uint64_t identity, bool lasting);

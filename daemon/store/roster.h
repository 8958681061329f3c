/*
 * The sessions and unit watches that a later daemon should take up again, a small file for each.
 * Nothing is synced: what a crash of the machine loses has no process left anyway.
 *
 * Any thread may call these, and all but roster_earlier() block.
 */
#pragma once

#include <stdatomic.h>

#include "daemon/store/store.h"

typedef struct RosterEntry {
    char *boot;
    Credentials owner;
    AttachRequest request; /* A watch has no pid. */
    bool grouped;          /* Its watch will find it again. */
    uint64_t process_start;
    uint64_t since_ns;
} RosterEntry;

typedef struct RosterName {
    char text[48]; /* Empty for none. */
} RosterName;

typedef struct EarlierEntry {
    RosterEntry entry;
    RosterName name;
    atomic_bool claimed;
} EarlierEntry;

typedef ARRAY(EarlierEntry) EarlierEntries;

typedef struct Roster Roster;

int roster_open(const Store *store, Roster **ret, Error *error);
void roster_free(Roster *roster);

RosterName roster_new_name(void);

/* `entry` needs no `boot`. */
int roster_add(Roster *roster, const RosterName *name, const RosterEntry *entry, Error *error);
void roster_remove(Roster *roster, const RosterName *name);

/* What the previous daemon left, in this boot. The list does not change. */
const EarlierEntries *roster_earlier(const Roster *roster);

/* The earlier session of this user on this very process, to whoever asks first. Or NULL. */
const RosterEntry *roster_claim(Roster *roster, uid_t owner, pid_t pid, uint64_t process_start);

/* Once each has been taken up again, or has failed to be. */
void roster_remove_earlier(Roster *roster);

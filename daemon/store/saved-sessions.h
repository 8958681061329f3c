/*
 * The sessions and watches that a later daemon should restore, a small file for each.
 * Nothing is synced: no traced process survives a crash of the machine anyway. Any thread may call
 * these, and all but saved_sessions_earlier() block.
 */
#pragma once

#include <stdatomic.h>

#include "daemon/store/store.h"

typedef struct SavedSession {
    char *boot;
    Credentials owner;
    AttachRequest request; /* A watch has no pid, or else `children`. */
    bool grouped;          /* Its watch will find it again. */
    uint64_t process_start;
    uint64_t since_ns;
} SavedSession;

typedef struct SavedName {
    char text[48]; /* Empty for none. */
} SavedName;

typedef struct EarlierSession {
    SavedSession entry;
    SavedName name;
    atomic_bool claimed;
} EarlierSession;

typedef ARRAY(EarlierSession) EarlierSessions;

typedef struct SavedSessions SavedSessions;

int saved_sessions_open(const Store *store, SavedSessions **ret, Error *error);
void saved_sessions_free(SavedSessions *saved);
SavedName saved_sessions_new_name(void);

/* `entry` needs no `boot`. */
int saved_sessions_add(SavedSessions *saved, const SavedName *name, const SavedSession *entry,
                       Error *error);
void saved_sessions_remove(SavedSessions *saved, const SavedName *name);

/* What the previous daemon left, in this boot. The list does not change. */
const EarlierSessions *saved_sessions_earlier(const SavedSessions *saved);

/* This user's earlier session on this process, or NULL. Only the first caller gets it. */
const SavedSession *saved_sessions_claim(SavedSessions *saved, uid_t owner, pid_t pid,
                                         uint64_t process_start);

/* Removes their files, once each has been restored or has failed to be. */
void saved_sessions_remove_earlier(SavedSessions *saved);

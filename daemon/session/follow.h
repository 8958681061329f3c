/* Keeps a session's rings in step with its process's threads. */
#pragma once

#include "daemon/session/session.h"

/* In the cause of a skipped thread's gap, before the reason. */
#define NOT_RECORDED "not recorded: "

/* A search for threads that are not yet recorded. The first three functions block. */
typedef struct ThreadScan {
    Tracee *tracee;
    bool initial; /* At attach, where any failure counts. Later, a thread is skipped instead. */
    bool may_shrink;
    Tids known;
    Births births;
    Threads opened;
    size_t enabled; /* So many of `opened` are. */
    ManifestGaps skipped;
    bool settled; /* Unless set, another search is due. */
} ThreadScan;

/* Opens each thread that is not known, disabled. -EACCES if the owner may not record it. */
int thread_scan_open(ThreadScan *scan, Error *error);

/* Enables what is open, and goes on until no thread is left that an unrecorded one has started. */
int thread_scan_settle(ThreadScan *scan, Error *error);

/* One note for all the threads that these gaps leave out. */
void note_skipped_threads(const ManifestGaps *gaps, Strings *notes);

void thread_scan_clear(ThreadScan *scan);

/* On the loop: moves the threads into the session, and leaves nothing that is slow to clear. */
void thread_scan_hand_over(ThreadScan *scan, Session *session);

/* Has a job copy the threads that have ended, take up new ones, and tune the rest if need be. */
void follow_soon(Session *session);

/*
 * While a thread execs and takes over the main thread's id, neither can be opened. With no thread
 * left to report anything, following and inspecting then take turns until one is found.
 */
bool follow_has_lost_track(const Session *session);

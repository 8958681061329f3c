/* How the rest of the daemon hears what happens to sessions. */
#pragma once

#include "proto/control.h"
#include "proto/history-worker.h"

typedef struct Attach Attach;
typedef struct Session Session;
typedef struct SessionObserver SessionObserver;

/* Each function is optional, and runs on the loop unless it says otherwise. */
struct SessionObserver {
    size_t state_bytes; /* What it keeps in each session. */

    /* In the job that attaches the session, and in the one that closes it. Both may block. */
    void (*open)(SessionObserver *self, Session *session);
    void (*close)(SessionObserver *self, Session *session);

    /* It records from now on. The caller's reply can be kept waiting with attach_hold(). */
    void (*begin)(SessionObserver *self, Session *session, Attach *attach);
    void (*end)(SessionObserver *self, Session *session);
    void (*group_end)(SessionObserver *self, uid_t owner, const char *group);

    /* What the process does. `thread` is for a new one, or one that has named itself. */
    void (*thread)(SessionObserver *self, Session *session);
    void (*main_thread_end)(SessionObserver *self, Session *session, uint64_t time_ns);
    void (*new_code)(SessionObserver *self, Session *session);
    void (*exec)(SessionObserver *self, Session *session);
    void (*fork)(SessionObserver *self, Session *session);
    void (*stall)(SessionObserver *self, Session *session, const HistoryStall *stall);
    void (*exit)(SessionObserver *self, Session *session);

    void (*recording)(SessionObserver *self, Session *session, const RecordingInfo *recording,
                      const ManifestAlert *alert);
    void (*incident)(SessionObserver *self, const char *id); /* After its last recording. */
    void (*announce)(SessionObserver *self, const WatchReply *news);

    /* These add the observer's part to a description. They set `*result` if memory runs out. */
    void (*describe)(SessionObserver *self, Session *session, SessionInfo *info, int *result);
    void (*annotate)(SessionObserver *self, Session *session, Manifest *manifest, int *result);

    SessionObserver *next;
    size_t state_offset;
};

// NOLINTBEGIN(bugprone-macro-parentheses): `function` is a member
#define NOTIFY(sessions, function, ...)                                              \
    for (SessionObserver *each_ = (sessions)->observers; each_; each_ = each_->next) \
    each_->function ? each_->function(each_, __VA_ARGS__) : (void)0
// NOLINTEND(bugprone-macro-parentheses)

/*
 * Calls that began before a stretch and outlast it have no event in it. They are found in the
 * thread's real stacks, as the frames that lie outside all that the events account for.
 *
 * A busy thread's ring can be shorter than the time between two samples. It then has only the
 * stacks from before it, which count if their outer part was steady and the events fit on to it.
 */
#pragma once

#include "client/timeline/nested-frame.h"
#include "client/timeline/stretch.h"

typedef ARRAY(OuterFrame) OlderStack; /* Outermost first. */

typedef struct OlderFrames {
    OlderStack next; /* The one that is being told. */
    OlderStack known;
    enum { OLDER_UNKNOWN, OLDER_RECALLED, OLDER_OBSERVED } source;

    /* Of a recalled stack: */
    size_t steady; /* So many frames had been there for long. */
    size_t fit;    /* So many lie outside a call that the events show too, or SIZE_MAX. */
} OlderFrames;

void older_frames_clear(OlderFrames *older);

/* `next` was the stack while `open` were the open frames. */
void older_frames_observe(OlderFrames *older, const NestedFrames *open);

/* `next` was the stack shortly before the stretch. */
void older_frames_recall(OlderFrames *older, size_t steady);

/* For a recalled stack: a call begins that is inside no other open one. */
void older_frames_on_entry(OlderFrames *older, const Symbol *function);

/* A call returns that began before the stretch. */
void older_frames_on_exit(OlderFrames *older, const Symbol *function);

/* A jump or an exception lands outside all open frames, in this code or with NULL anywhere. */
void older_frames_on_landing(OlderFrames *older, const Symbol *code);

/* How many of `known` were there throughout the stretch, which is now over. */
size_t older_frames_finish(OlderFrames *older);

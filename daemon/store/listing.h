/*
 * A list of the recordings that a caller may read. Each takes a manifest to be parsed, so the work
 * comes in short steps: other jobs can run between them, and the caller can give up.
 */
#pragma once

#include "daemon/store/store.h"

typedef struct Candidate {
    char *path;
    TimeText time; /* From its name. Empty if it has been given another. */
} Candidate;

/* Zeroed but for the first three, which must outlast it. */
typedef struct Listing {
    const Store *store;
    const Credentials *caller;
    const RecordingsRequest *request;
    bool begun;
    ARRAY(Candidate) unread; /* Read from the end: first those without a time, then the newest. */
    RecordingsReply reply;
} Listing;

/* Blocks. Returns 1 if there is more to do, and 0 once the reply is complete, oldest first. */
int listing_step(Listing *listing, Error *error);

void listing_clear(Listing *listing);

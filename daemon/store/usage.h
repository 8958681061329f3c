/*
 * The disk space of one user's recordings and binaries, in memory.
 *
 * A file with several links is counted once, for as long as a recording in the store or a session
 * refers to it. Its link count would not do, since recordings get moved and linked elsewhere.
 * What is pinned cannot be evicted. Nothing here locks, and only footprint_measure() blocks.
 */
#pragma once

#include "common/array.h"

typedef struct FileSize {
    uint64_t inode;
    uint64_t bytes;
} FileSize;

/* What one recording takes. */
typedef struct Footprint {
    uint64_t own_bytes;
    ARRAY(FileSize) shared;
    bool shares_data; /* Not only binaries, as after `cp -al`. */
} Footprint;

/* `ret` is zeroed, and is to be cleared even after a failure. */
int footprint_measure(int parent_fd, const char *name, Footprint *ret);

typedef struct StoredRecording {
    char *name;
    uint64_t inode;
    int64_t changed_ns; /* Its directory's ctime when it was measured. */
    int64_t made_ns;
    Footprint footprint;
    unsigned pins;
} StoredRecording;

void stored_recording_clear(StoredRecording *recording);

/* A binary's path from the user's directory: ".images/CHECKSUM.N". Empty if it has none. */
typedef struct ImageName {
    char text[64];
} ImageName;

typedef struct UnusedImage {
    uint64_t inode;
    ImageName name;
} UnusedImage;

typedef struct SharedFile SharedFile;

/* A zeroed one is empty. */
typedef struct DiskUsage {
    ARRAY(StoredRecording) recordings; /* Oldest first. */
    SharedFile *shared;
    uint64_t bytes;
    uint64_t pinned_bytes;
    ARRAY(UnusedImage) unused; /* No longer counted, and for the caller to unlink. */
} DiskUsage;

void usage_clear(DiskUsage *usage);

/* Takes over `recording`, unless it fails. */
int usage_add(DiskUsage *usage, StoredRecording *recording);
void usage_remove(DiskUsage *usage, StoredRecording *recording);

/* Both return NULL if there is none. The pointer lasts until the next add or remove. */
StoredRecording *usage_find(const DiskUsage *usage, const char *name);
StoredRecording *usage_oldest_unpinned(const DiskUsage *usage);

void usage_set_pins(DiskUsage *usage, StoredRecording *recording, unsigned pins);

/* A session's reference to a binary, which pins it. */
int usage_hold_image(DiskUsage *usage, FileSize file);
void usage_release_image(DiskUsage *usage, uint64_t inode);

/* Notes what to unlink once the binary is unused. False if it is unused already. */
bool usage_name_image(DiskUsage *usage, uint64_t inode, const ImageName *name);

/* The code that a process has had mapped, over time, and the binaries behind it. */
#pragma once

#include "daemon/store/images.h"

/* One version of a file. Writing over a library and loading it again makes another. */
typedef struct MappedFile {
    uint64_t device;
    uint64_t inode;
    Image *image;  /* Or NULL, and then */
    char *missing; /* why. */
} MappedFile;

typedef struct CodeMap {
    Mappings history; /* Oldest first. */
    ARRAY(MappedFile) files;
    uint64_t forgotten; /* Mappings that the history had no room for. */
} CodeMap;

void code_map_clear(CodeMap *map);

/* Adds what the kernel reported as it happened. */
int code_map_add_recorded(CodeMap *map, Mappings *mappings);

/* Adds what /proc shows. One that replaces a known mapping is dated `guess_ns`. */
int code_map_add_scanned(CodeMap *map, Mappings *mappings, uint64_t guess_ns);

/* Pins each binary that is new, or notes why it cannot be had. */
int code_map_pin_files(CodeMap *map, ImageTable *images, uid_t owner, Worker *worker, Error *error);

/* The newest version of the mapping's file, or NULL. */
const MappedFile *code_map_newest_file(const CodeMap *map, const Mapping *mapping);

/* Copies the binaries to the store ahead of any snapshot, as far as that works. */
void code_map_keep_files(CodeMap *map, Worker *worker);

/* Puts the mappings into the draft's manifest and their binaries into the draft. */
int code_map_add_to_draft(CodeMap *map, Worker *worker, Draft *draft, Error *error);

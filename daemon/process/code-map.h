/*
 * The code that a process has had mapped, over time, and the binaries behind it. code-map.c keeps
 * the mappings and code-files.c the binaries.
 */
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
    Charge memory;      /* Its account may be NULL. */
} CodeMap;

/* A JIT compiler can map code without end. */
enum { CODE_MAP_MAX_MAPPINGS = 8192 };

/* Charges for a list of mappings that takes so many bytes. An ordinary process's is free. */
bool mappings_charge(Charge *charge, uint64_t bytes);

void code_map_clear(CodeMap *map);

/* Adds what the kernel reported as it happened. */
int code_map_add_recorded(CodeMap *map, Mappings *mappings);

/*
 * Adds what /proc shows, of which one that replaces a known mapping is dated `guess_ns`, and marks
 * the rest as gone. A process that has exited shows nothing, and nothing is then marked.
 */
int code_map_add_scanned(CodeMap *map, Mappings *mappings, uint64_t guess_ns);

/* A library that is loaded over and over at one address needs one entry. */
int code_map_drop_repeats(CodeMap *map);

/* Forgets the mappings that were gone before this time. */
void code_map_forget_before(CodeMap *map, uint64_t time_ns);

/* code-files.c */

/* Fills an empty map with what the parent had at the fork. The two then share their binaries. */
int code_map_inherit(CodeMap *map, const CodeMap *parent, uint64_t forked_ns);

/* Pins each binary that is new, or notes why it cannot be had. */
int code_map_pin_files(CodeMap *map, ImageTable *images, uid_t owner, Worker *worker, Error *error);

/* Lets go of the binaries that no mapping refers to, and of the oldest unloaded ones past `room`.
 */
void code_map_release_files(CodeMap *map, uint64_t room);

/* The newest version of the mapping's file, or NULL. */
const MappedFile *code_map_newest_file(const CodeMap *map, const Mapping *mapping);

/* Copies the binaries to the store ahead of any snapshot, as far as that works. */
void code_map_keep_files(CodeMap *map, Worker *worker);

/* Puts the mappings into the draft's manifest and their binaries into the draft. */
int code_map_add_to_draft(CodeMap *map, Worker *worker, Draft *draft, Error *error);

/* Executable memory and the files behind it, as the daemon and its workers see them. */
#pragma once

#include "common/array.h"

/* A piece of executable memory. */
typedef struct Mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint64_t device;
    uint64_t inode;      /* 0 for memory without a file. */
    uint64_t generation; /* 0 if unknown. */
    char *path;
    bool shared;
    bool writable;  /* Known only from /proc. */
    bool confirmed; /* /proc has shown it. */
    bool scanned;   /* Found in /proc, so since_ns is a guess. */
    uint32_t file;  /* Its number among a code map's files, from 1; 0 until it has one. */
    uint64_t since_ns;
    uint64_t gone_ns; /* When it was found to be no longer there, or 0. */
} Mapping;

typedef ARRAY(Mapping) Mappings;

void mappings_clear(Mappings *mappings);

/* Whether its bytes are the process's own work: anonymous memory, or a shared view of a memfd. */
bool mapping_is_generated(const Mapping *mapping);

bool mapping_is_vdso(const Mapping *mapping);

/* libssl.so.3 answers to its path, and to "libssl.so.3", "libssl.so" and "libssl". */
bool mapping_is_named(const Mapping *mapping, const char *name);

/* Two files with the same identity are taken to have the same bytes. */
typedef struct FileIdentity {
    uint64_t device;
    uint64_t inode;
    uint64_t size;
    uint64_t modified_ns;
} FileIdentity;

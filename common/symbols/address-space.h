/*
 * Which code a process had where, and when: the way into this folder. An address and a time give a
 * Region, and that an Image, which reads its symbols, DWARF and CFI on first use. Names are
 * interned in a SymbolPool, and unwind.h walks stacks by the CFI. Several threads may look up at
 * once.
 */
#pragma once

#include "common/symbols/image.h"
#include "common/symbols/kallsyms.h"
#include "common/symbols/perf-map.h"

/* The upper half of memory, but for the vsyscall page, to which programs may branch. */
static inline bool address_is_kernel(uint64_t address) {
    return (int64_t)address < 0 && address >> 12 != UINT64_C(0xffffffffff600);
}

/* A range of addresses that showed the same image for a span of time. */
typedef struct Region {
    uint64_t start;
    uint64_t end;
    uint64_t offset; /* Of `start` within the image. */
    uint64_t since_ns;
    uint64_t until_ns;   /* UINT64_MAX if nothing replaced it. */
    const char *path;    /* As the process saw it. */
    const char *file;    /* Where the image can be opened now, or NULL. */
    const char *missing; /* If there is no file, why. */
    Bytes code;          /* The bytes from `start` on; fewer than the range, or none, if missing. */
    Image *image;
    bool probed;          /* One byte, whose `code` is the int3 of a probe. */
    bool unverified;      /* Nothing proves that the image is the one that was mapped. */
    Kallsyms *kallsyms;   /* If not NULL, its names. */
    const Symbol *symbol; /* If not NULL, the one name for all that has no other. */
} Region;

typedef ARRAY(Region) Regions;

typedef struct AddressSpace AddressSpace;

/*
 * `mappings` come oldest first, each replacing what it overlaps; their `until_ns`, `file` and
 * `code` are worked out here. The pool, the strings and the images must outlive the space.
 */
int address_space_new(SymbolPool *pool, const Region *mappings, size_t count, AddressSpace **ret);
void address_space_free(AddressSpace *space);
DEFINE_CLEANUP(AddressSpace *, address_space_free)

/*
 * The region that held `address` at `time_ns`. Trace times can be coarse or absent, so if none did,
 * this is the first that held it later. NULL if none ever did.
 */
const Region *address_space_find(AddressSpace *space, uint64_t address, uint64_t time_ns);

/* The first time after `time_ns` at which some region was replaced, or UINT64_MAX. */
uint64_t address_space_next_change(AddressSpace *space, uint64_t time_ns);

/* Has `map` name the code that no image names. Only before the first lookup. */
void address_space_use_perf_map(AddressSpace *space, PerfMap *map);
bool address_space_has_perf_map(const AddressSpace *space);

/* The inlined calls that the code at `address` belongs to. Reads debug information. */
InlinedSpan address_space_inlined(AddressSpace *space, uint64_t address, uint64_t time_ns);

/* Its line, likewise. */
SourceLine address_space_line(AddressSpace *space, uint64_t address, uint64_t time_ns);

/* Costs a search or two: callers on a hot path cache the answer. */
SymbolSpan address_space_symbol(AddressSpace *space, uint64_t address, uint64_t time_ns);

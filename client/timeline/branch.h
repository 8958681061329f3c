/* What the code at its two ends, and their names, say about a branch. */
#pragma once

#include "client/timeline/flow.h"
#include "common/symbols/address-space.h"

typedef enum Target {
    TARGET_UNKNOWN, /* Nobody knows where functions begin in that code. */
    TARGET_ENTRY,
    TARGET_INSIDE,
} Target;

typedef enum JumpKind {
    JUMP_TAIL_CALL,
    JUMP_PART, /* Directly into the middle of a function, or to its cold part: the same frame. */
    JUMP_FAR,  /* Indirectly into the middle of one, or out of a switch: perhaps another frame. */
} JumpKind;

typedef struct Branch {
    uint64_t from;
    uint64_t address;
    const Symbol *symbol;
    Target target;
    JumpKind jump; /* If it is a jump. */
} Branch;

enum { BRANCH_CACHE_BITS = 12 };

typedef struct Branches {
    AddressSpace *space;
    Branch *cache;
} Branches;

int branches_init(Branches *branches, AddressSpace *space);
void branches_clear(Branches *branches);

Branch branch_examine(AddressSpace *space, const FlowEvent *event);

/* For a jump, a return or a resume. Valid until the next call. */
static inline const Branch *branch_of(Branches *branches, const FlowEvent *event) {
    uint64_t hash = (event->address + 2 * event->from) * UINT64_C(0x9e3779b97f4a7c15);
    Branch *branch = &branches->cache[hash >> (64 - BRANCH_CACHE_BITS)];

    if (unlikely(branch->address != event->address || branch->from != event->from ||
                 branch->symbol != event->symbol))
        *branch = branch_examine(branches->space, event);
    return branch;
}

/* The functions of a runtime that are known to leave the usual order of calls and returns. */
typedef enum Role {
    ROLE_NONE,
    ROLE_LONGJMP,  /* Goes back to where an open frame once called setjmp. */
    ROLE_UNWINDER, /* Goes to a landing pad in an open frame. */
    ROLE_SWITCH,   /* Goes to where some stack was left, or starts a new one. */
} Role;

Role role_of(const Symbol *symbol);

/* Also true if one is the other's cold part. */
bool same_function(const Symbol *a, const Symbol *b);

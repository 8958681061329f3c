/* Finds a function in a process's binaries, and has probes put there. This belongs to a job. */
#pragma once

#include "daemon/probe/probe.h"
#include "daemon/process/visit.h"
#include "proto/trigger-spec.h"

/* A file that has been searched. */
typedef struct SearchedFile {
    FileIdentity identity;
    ProbeFile *file; /* NULL while it has no sites. */
    ProbeSites sites;
    ARRAY(uint64_t) checked_returns; /* The offsets of return sites. */
} SearchedFile;

/* A caller's instruction after its call. */
typedef struct ReturnSite {
    uint64_t address;
    bool go;
    uint64_t probed_ns; /* UINT64_MAX while it has no probe. */
} ReturnSite;

typedef ARRAY(ReturnSite) ReturnSites;

/* What an exec changes: the file, and unless addresses are not randomised, the vDSO's place. */
typedef struct ProgramMark {
    uint64_t inode;
    uint64_t vdso_address;
} ProgramMark;

typedef struct Placement {
    ProbeSet *probes;
    ARRAY(SearchedFile) files;
    uint64_t starting_until_ns; /* When the process's start-up is over; 0 until that is known. */
    ProgramMark mark;
    bool found;
    bool has_library; /* The library that the trigger names is loaded. */
    bool may_leave;   /* The function may end in a way that its own probes do not see. */
    char *caveat;     /* Of the calls that will not be seen, or NULL. */
} Placement;

/* A process counts as starting for so long after its exec. */
#define START_UP_NS (5 * NS_PER_S)

/*
 * Searches the files that are new since the last call, and places the probes that are missing. With
 * `must_exist`, -EINVAL with near matches unless the function is found, or its library is named and
 * still to be loaded. -EAGAIN if some must wait for the end of start-up. All the probes must be
 * placed anew after -EINTR, which is an exec, and -EIDRM, a probed file that is gone for good.
 */
int placement_update(Placement *placement, const TriggerSpec *spec, Visit *visit, bool must_exist,
                     Error *error);

/* Sets `probed_ns` of those that it can probe, and returns the error of any that it cannot. */
int placement_add_return_sites(Placement *placement, ReturnSites *sites, Visit *visit,
                               Error *error);

/* Leaves `probes` to the caller. */
void placement_clear(Placement *placement);

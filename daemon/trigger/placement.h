/* Finds a function in a process's binaries, and puts probes there. This belongs to the worker lane.
 */
#pragma once

#include "daemon/session/inspect.h"
#include "daemon/trigger/channel.h"
#include "proto/trigger-spec.h"

/* A file that has been searched, and the sites in it that wait for the function to turn up. */
typedef struct SearchedFile {
    const Image *image;
    ProbeSites waiting;
    ARRAY(uint64_t) return_sites; /* The offsets of those that have probes. */
} SearchedFile;

/* A caller's instruction after its call. */
typedef struct ReturnSite {
    uint64_t address;
    bool go;
    uint64_t probed_ns; /* UINT64_MAX while it has no probe. */
} ReturnSite;

typedef ARRAY(ReturnSite) ReturnSites;

typedef struct Placement {
    Channel *channel;
    ARRAY(SearchedFile) files;
    bool found;
    bool may_leave;        /* The function may end by a tail call. */
    ManifestProbes probes; /* Those that the loop has not yet been told of. */
} Placement;

/*
 * Searches the files that are new since the last call. With `must_exist`, -EINVAL with near
 * matches unless the function is found, or its library is named and still to be loaded.
 */
int placement_update(Placement *placement, const TriggerSpec *spec, const Inspection *inspection,
                     bool must_exist, Error *error);

/* Sets `probed_ns`, except for those in code without a file, or that cannot be probed. */
void placement_add_return_sites(Placement *placement, ReturnSites *sites,
                                const Inspection *inspection);

void placement_clear(Placement *placement);

void manifest_probes_clear(ManifestProbes *probes);

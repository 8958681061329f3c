/*
 * Keeps a switcher (daemon/probe/switcher.h) for a process that has patch sites. It starts when the
 * first are seen, and anew after an exec or if it dies. All of this blocks, and suits any lane.
 */
#pragma once

#include "daemon/engine/trail/area.h"

/* -EOPNOTSUPP if the sites cannot be switched on and `auto` should try another engine. */
int trail_sites_open(TrailEngine *self, const EngineSetup *setup, Error *error);
void trail_sites_close(TrailEngine *self);

/* Starts a switcher if the process needs one. Recordings tell of a failure. */
void trail_sites_serve(TrailEngine *self);

/* Adds what had been switched off by that time, and a note on any trouble. */
int trail_sites_describe(TrailEngine *self, uint64_t until_ns, Manifest *manifest);

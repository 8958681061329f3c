/*
 * The memory that libpttrail shares with the daemon. Root only holds its descriptor: a process can
 * make any access to it wait, so workers do all the reading and writing.
 */
#pragma once

#include "daemon/engine/engine.h"

typedef struct TrailEngine {
    Engine engine;
    int fd;
    TrailArea area;
    struct TrailSites *sites; /* sites.h */
} TrailEngine;

/* Opens the process's area and locks it against other sessions. -EOPNOTSUPP if that cannot be. */
int trail_area_open(TrailEngine *self, const EngineSetup *setup, Error *error);
void trail_area_close(TrailEngine *self);

/* A worker that has the area, for the rest of the job. */
int trail_area_enter(const TrailEngine *self, Worker **ret, Error *error);

/* By a worker of its own. */
int trail_area_switch(const TrailEngine *self, TrailAction action, Error *error);

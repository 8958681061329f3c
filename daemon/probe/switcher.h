/*
 * The daemon's handle on a switcher: a lasting worker that turns libpttrail's patch sites on in one
 * process, keeps them to a budget, and turns them off again (proto/switchboard.h).
 *
 * It is the only worker that can write to a process. Root opens the memory, checks the owner's
 * right after that, and hands the descriptor over unread. It is dead after an exec. All of this
 * blocks.
 */
#pragma once

#include "daemon/access/target.h"
#include "daemon/worker/worker.h"

typedef struct SwitcherSetup {
    const Employer *employer;
    const Target *target;
    const TrailArea *area;
    int area_fd;
    int log_fd; /* A SwitchLog. */
    uint32_t overhead;
} SwitcherSetup;

/* Returns once the sites of the modules that are loaded now are on. */
int switcher_start(const SwitcherSetup *setup, Worker **ret, Error *error);

/* Switches all sites off. False if it is NULL, dead or hung, and so could not. */
bool switcher_end(Worker *switcher);

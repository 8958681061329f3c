/*
 * Probes: the only code in the daemon that changes a process.
 *
 * A probe reports each time that a thread reaches one instruction. A uprobe does that by an int3 in
 * the process's code. A hardware breakpoint changes no code, but a thread has only four, and they
 * cost more. So uprobes serve wherever they are known to be harmless, and breakpoints elsewhere;
 * docs/triggers.md lists the cases. Closing the descriptors, as a crash does too, removes both.
 *
 * A uprobe goes only where a worker's site_check() has allowed it, in the descriptor that this
 * worker has parsed. A lease on that descriptor keeps the file from being rewritten (file.c).
 *
 * The probes of one trigger are a ProbeSet. One job at a time adds to it (set.c), the loop reads
 * its hits, and it is removed as a whole (removal.c).
 *
 * libpttrail's patch sites are the other change that is made to a process. See switcher.h.
 */
#pragma once

#include "daemon/access/target.h"
#include "daemon/bpf/hit-ring.h"
#include "daemon/job/job.h"
#include "daemon/worker/worker.h"
#include "proto/manifest.h"

typedef struct ProbeHit {
    uint64_t time_ns;
    pid_t tid;
    ProbeRole role;
    uint64_t ip;
    uint64_t sp;
    uint64_t stack_top; /* The word at `sp`. */

    /* Go moves its stacks. A frame keeps only its distance from the stack's base. */
    uint64_t goroutine; /* 0 outside Go. */
    uint64_t stack_base;

    /* As in ProbeSite: */
    uint64_t size;
    bool piece;

    uint32_t argument_count;
    uint64_t arguments[PROBE_ARGUMENTS];
} ProbeHit;

/* Holds all the sets. SIGIO must be blocked in every thread. */
typedef struct Prober Prober;
typedef struct ProbeSet ProbeSet;
typedef struct ProbeFile ProbeFile;

int prober_new(sd_event *event, Jobs *jobs, Prober **ret);

/* From now on, no removal waits for a debugger. */
void prober_stop(Prober *prober);
bool prober_is_idle(const Prober *prober);
void prober_free(Prober *prober);

/* Blocks. Whether this daemon can have probes; `detail` says so in words either way. */
int probes_check_host(Error *detail);

/* On the loop */

typedef struct ProbeOwner {
    const Target *target;
    Employer employer;

    /* Someone is waiting to write to a probed file, so the set must be removed. */
    void (*on_file_wanted)(void *context);
    void *context;
} ProbeOwner;

int probe_set_new(Prober *prober, const ProbeOwner *owner, ProbeSet **ret);

/* `gone` is false if the uprobes must stay until a debugger has left. The set is freed anyway. */
typedef void ProbesRemoved(void *context, bool gone);
void probe_set_remove(ProbeSet *set, ProbesRemoved *removed, void *context);

/* The next two are for a set that has been opened. */
HitRing *probe_set_ring(const ProbeSet *set);

typedef void HitHandler(void *context, const ProbeHit *hit);

/* Hands over at most a ringful, and returns how many. */
size_t probe_set_drain(ProbeSet *set, HitHandler *handle, void *context);

/* In a job. `worker` has the owner's rights, and is turned to the process. */

/* Gets the ring, unless that is done. */
int probe_set_open(ProbeSet *set, Error *error);

/* Opens a mapped file, to be parsed and then probed. It belongs to the set. */
int probe_set_open_file(ProbeSet *set, Worker *worker, const Mapping *mapping, ProbeFile **ret,
                        Error *error);

/* For a file that turns out to need no probes. */
void probe_set_close_file(ProbeSet *set, ProbeFile *file);

int probe_file_fd(const ProbeFile *file);
bool probe_file_is_program(const ProbeFile *file);
bool probe_file_is_deleted(const ProbeFile *file);
bool probe_file_refuses_uprobes(const ProbeFile *file);

/* Whether this is the mapping's file, and cannot have changed since it was opened. */
bool probe_file_is_still(const ProbeFile *file, const Mapping *mapping);

/* Has a fresh worker check these sites. One that has not been checked gets no uprobe. */
int probe_set_check_sites(ProbeSet *set, ProbeFile *file, const ProbeSites *sites, Error *error);

typedef enum Caution {
    CAUTION_NONE,
    CAUTION_STARTING,      /* The process may yet copy its code, and an int3 with it. */
    CAUTION_WRITABLE,      /* The kernel puts no uprobe in such a mapping, or in a shared one. */
    CAUTION_HARDWARE_ONLY, /* The user has asked for that. */
} Caution;

typedef struct ProbeRequest {
    ProbeSite site;
    ProbeFile *file; /* NULL if the code is in anonymous memory. */
    uint64_t address;
    Caution caution;
} ProbeRequest;

/*
 * Places a probe, unless there is one. A breakpoint that need no longer be one becomes a uprobe.
 * -ENOSPC if it takes a breakpoint and none is free; -EAGAIN if it can wait for the caution to end.
 */
int probe_set_place(ProbeSet *set, Worker *worker, const ProbeRequest *request, Error *error);

/* Drops the probes whose code is no longer among the process's mappings. */
void probe_set_prune(ProbeSet *set, const Mappings *mappings);

bool probe_set_has(const ProbeSet *set, uint64_t address, ProbeRole role);
size_t probe_set_count_free_breakpoints(const ProbeSet *set);

/* The error of a probe that this caution confines to hardware, when none is free. */
int probe_set_lacks_breakpoint(Caution caution, Error *error);

/* Why some of the probes are hardware breakpoints, or NULL. */
const char *probe_set_why_hardware(const ProbeSet *set);

static inline void manifest_probe_clear(ManifestProbe *probe) {
    free(probe->path);
}

/* Moves the uprobes that are new since the last call to `probes`. */
void probe_set_take_uprobes(ProbeSet *set, ManifestProbes *probes);

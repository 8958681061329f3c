/* What the files of this folder share. */
#pragma once

#include <pthread.h>

#include "daemon/probe/probe.h"

typedef ARRAY(int) Descriptors;

typedef struct CheckedSite {
    ProbeSite site;
    SiteVerdict verdict;
} CheckedSite;

struct ProbeFile {
    ProbeFile *next;
    char *path;
    uint64_t device, inode; /* As mappings show them. */
    int fd;
    bool is_program;
    bool leased;
    const char *refusal; /* Why it can have no uprobes, or NULL. */
    ARRAY(CheckedSite) checked;
};

/* It follows its file to wherever the process maps that. */
typedef struct Uprobe {
    const ProbeFile *file;
    uint64_t offset;
    int fd;
} Uprobe;

/* What a hit at one address stands for. */
typedef struct Probe {
    ProbeSite site;
    const ProbeFile *file;
    uint64_t site_address;
    uint64_t address; /* Of the probed instruction, which can come a little after the site. */
    uint32_t arguments;
    const char *why_hardware; /* NULL for a uprobe. */
    Descriptors breakpoints;

    /* While a uprobe takes a breakpoint's place both report, and each counts for its own time. */
    uint64_t from_ns, until_ns;
} Probe;

struct ProbeSet {
    Prober *prober;
    Target target; /* Its own, as uprobes can outlast their session. */
    ProbeOwner owner;
    Charge memory;
    Charge descriptors;
    HitRing *ring;
    ARRAY(Uprobe) uprobes;
    ManifestProbes new_uprobes;

    /* Jobs hold it to change these two lists, and the loop to read them. */
    pthread_mutex_t lock;
    ARRAY(Probe) probes;
    ProbeFile *files;

    /* removal.c */
    ProbeSet *prev, *next;
    enum { SET_IN_USE, SET_BEING_REMOVED, SET_LINGERING } state;
    bool forced;
    ProbesRemoved *removed;
    void *removed_context;
};

/* file.c */

const SiteVerdict *probe_file_verdict(const ProbeFile *file, const ProbeSite *site);

/* Whether someone waits for one of the set's leases. */
bool probe_set_file_is_wanted(ProbeSet *set);

/* events.c. Each descriptor is charged to the set. */

int uprobe_check_host(Error *error);
int uprobe_open(ProbeSet *set, const ProbeFile *file, uint64_t offset, Error *error);
int breakpoints_open(ProbeSet *set, uint64_t address, Descriptors *ret, Error *error);
void descriptor_close(ProbeSet *set, int *fd);
void descriptors_close(ProbeSet *set, Descriptors *fds);

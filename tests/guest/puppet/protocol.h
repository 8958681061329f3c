/*
 * The puppet is the program that the guest tests trace. Its threads do nothing until they are told
 * to on standard input, so a test decides exactly what lands in which ring.
 *
 * Each Order gets one Answer on standard output, and one more is sent unasked when the program
 * starts.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "tests/rigs/guest/fakept.h"

enum { PUPPET_MAX_THREADS = 8, PUPPET_MAX_PATH = 128 };

/*
 * A few calls with no conditional branch between them, so that these addresses are all it takes to
 * write their trace: the function at `entry` calls the one at `act` twice, and returns.
 */
typedef struct Scene {
    uint64_t entry;
    uint64_t act;
    uint64_t return_addresses[2];
} Scene;

/* Each is a reservation of some GiB, and the vast one is more than a snapshot searches. */
typedef enum CodeMemory { MEMORY_ANONYMOUS, MEMORY_MEMFD, MEMORY_VAST } CodeMemory;

typedef enum Verb {
    VERB_DESCRIBE,     /* only answer */
    VERB_START_THREAD, /* the new thread answers */
    VERB_FEED,         /* write the `size` bytes that follow to the stand-in PT device */
    VERB_SPIN,         /* use `size` nanoseconds of CPU time in the scene */
    VERB_STAY_AWAKE,   /* from now on, wait for orders without leaving the CPU */
    VERB_DLOPEN,       /* load `path`, whose scene then replaces the program's own */
    VERB_DLCLOSE,      /* unload it again */
    VERB_GENERATE,     /* likewise replace the scene, by one made in the CodeMemory `size` */
    VERB_EXEC,         /* become `path` */
    VERB_HIDE,         /* stop being dumpable */
    VERB_POSE_AS_VMM,  /* seem to run a KVM guest */
    VERB_EXIT,         /* not answered */
} Verb;

typedef struct Order {
    Verb verb;
    unsigned thread; /* in order of starting; 0 is the main thread */
    uint64_t size;
    char path[PUPPET_MAX_PATH];
} Order;

typedef struct Answer {
    pid_t tid; /* in the puppet's own pid namespace */
    uid_t euid;
    FakeptState device;
    Scene scene;
} Answer;

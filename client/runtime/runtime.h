/*
 * libpttrail's inside. It is a guest in someone else's process, and keeps these manners:
 *
 *   - No malloc, no stdio, and no libc call that is a cancellation point or that programs replace.
 *   - Whatever is not the hot path runs between hush() and unhush().
 *   - Nothing that steers a store or a system call is read back from the shared area.
 */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>

#include "common/macro.h"
#include "proto/patch-sites.h"
#include "proto/switchboard.h"
#include "proto/trail-file.h"

#define _exported_ __attribute__((visibility("default")))

/* The flags aside. All of libpttrail is compiled to use the general registers alone. */
#define _keeps_registers_ __attribute__((no_caller_saved_registers))

/* Where the hooks find TrailHeader.state. */
extern _exported_ const _Atomic uint32_t *pttrail_state;

/* A descriptor that the program may close, or replace with one of its own, at any time. */
typedef struct Held {
    int fd;
    dev_t device;
    ino_t inode;
} Held;

Held held_take(int fd);
bool held_is_ours(const Held *held);

/* How a ring's events have kept to the budget. A debt is time that they have taken too little. */
typedef struct Pace {
    uint64_t cpu_head, cpu_ns;   /* At the latest look by the thread that holds the ring. */
    uint64_t wall_head, wall_ns; /* At the latest by any. */
    uint64_t cpu_debt_ns, wall_debt_ns;
} Pace;

/* A ring, and what this process alone knows of its slot. */
typedef struct Ring {
    atomic_bool taken;
    TrailEvent *events;
    size_t mapped_bytes;
    Pace pace;

    /* With a file: */
    bool has_file; /* See ring-files.c. */
    uint64_t written;
    uint32_t tid;
    char thread_name[16];
} Ring;

typedef struct Runtime {
    TrailControl *control; /* NULL if the runtime could not start. */
    pid_t pid;
    bool to_file; /* If so, the area is private memory and has no descriptor. */
    Held area;
    uint64_t ring_room;
    pthread_mutex_t lock; /* For the names and the file. Take it only while hushed. */
    _Atomic uint32_t rings_used;
    Ring rings[TRAIL_SLOTS];
} Runtime;

extern Runtime runtime;

/* process.c */

void runtime_start(void);

/* The child of a vfork() shares our memory, but none of this is its own. */
bool is_running_here(void);
_exported_ void pttrail_on_module(void);
_exported_ void pttrail_before_exec(void);
_exported_ void pttrail_after_exec(void);
_exported_ void pttrail_before_exit(void);

/* writer.c */

typedef struct Hush {
    sigset_t signals;
    int saved_errno;
    bool was_hushed;
} Hush;

/* Holds signals back, keeps errno, and records nothing of what the runtime itself calls. */
Hush hush(void);
void unhush(const Hush *before);

#define HUSHED _cleanup_(unhush) _unused_ const Hush hushed_ = hush()

int writers_init(void);
void writers_after_fork(void);

/* The child of a vfork() runs on the calling thread's memory, and must record nothing there. */
_exported_ void pttrail_before_vfork(void);

/* The calling thread's ring, or NULL. */
Ring *writer_ring(void);

/* The calling thread records nothing more in this session, and a note gives this errno. */
void writer_refuse(int code);

/* What hot-path.S goes on to if it cannot write the event itself. */
void record_slowly(uint64_t subject, TrailKind kind, uint64_t sp, uint64_t bp, uint64_t pc);
_keeps_registers_ void on_call_slowly(void);
_keeps_registers_ void on_return_slowly(void);

/* hot-path.S */

/* Old programs' hooks call it, so its arguments are fixed. */
_exported_ void pttrail_record(uint64_t subject, TrailKind kind, uint64_t sp, uint64_t bp,
                               uint64_t pc);

/* What patch sites reach, through sites.S. */
_exported_ _keeps_registers_ void pttrail_on_call(void);
_exported_ _keeps_registers_ void pttrail_on_return(void);

/* side-stack.c and side-call.S */

extern bool cpu_has_xsave;
_keeps_registers_ void record_on_side_stack(uint64_t subject, TrailKind kind, uint64_t sp);
_keeps_registers_ void record_on_stack(uint64_t subject, TrailKind kind, uint64_t sp, uint64_t top);
void side_stack_free(void);

/* pace.c */

void pace_begin(Pace *pace, const TrailSlot *slot);
void pace_check(Pace *pace, TrailSlot *slot, uint64_t ring_events);

/* modules.c */

_exported_ void pttrail_add_sites(const ModuleSites *sites);
_exported_ void pttrail_remove_sites(const ModuleSites *sites);

/* For an area that is new to the process's image. */
void modules_list_all(void);

/* For DOORBELL_MODULES or DOORBELL_BUDGET. */
void ring_doorbell(uint32_t why);

/* ocaml5.c */

typedef struct OcamlStack OcamlStack;
typedef struct OcamlDomain OcamlDomain;

void ocaml5_record(uint32_t name, TrailKind kind, uint64_t sp, const OcamlDomain *domain,
                   uint64_t pc);

/* area.c */

int area_open(void);
int area_open_private(void);
int area_renew(void);
void area_keep_across_exec(bool keep);
int area_map_ring(Ring *ring, size_t bytes);
void area_check_daemon(uint32_t state);
void wake_daemon(void);

/* names.c */

static inline char *names_in(TrailControl *control) {
    return (char *)control + TRAIL_NAMES_OFFSET;
}

uint32_t names_used(void);
void names_adopt(void);

/* file.c */

/* False, after a warning, if the file cannot be written. */
bool file_open(const char *setting);
void file_warn_of_sites(int code);
void file_start_run(void);
void file_write_modules(void);
void file_write_ring(Ring *ring, uint64_t until);
void file_write_names(void); /* Under the lock. */

/* The calling thread's events go to this ring from now on. */
void file_take_ring(Ring *ring);

/* Writes out all rings. */
void file_finish_run(void);

/* A write that failed with this errno may have raised a signal, which would end the program. */
void forget_signal(int code);

/* ring-files.c */

/* For the file at `path`. Unless that is appended to, removes what earlier runs have left. */
void ring_files_init(const char *path, bool append);

/* Under the lock, and only by the thread that holds the ring. If it fails, the ring is as it was.
 */
void ring_file_create(Ring *ring, uint64_t run);
void ring_files_remove(uint64_t run);

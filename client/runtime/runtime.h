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
#include "proto/trail.h"

#define _exported_ __attribute__((visibility("default")))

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

/* A ring, and what this process alone knows of its slot. */
typedef struct Ring {
    atomic_bool taken;
    TrailEvent *events;
    size_t mapped_bytes;

    /* With a file: */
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

/* The calling thread's ring, or NULL. */
Ring *writer_ring(void);

/* The hot path. Old programs' hooks call it, so its arguments are fixed. */
_exported_ void pttrail_record(uint64_t subject, TrailKind kind, uint64_t sp, uint64_t bp,
                               uint64_t pc);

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

/* names.c */

static inline char *names_in(TrailControl *control) {
    return (char *)control + TRAIL_NAMES_OFFSET;
}

uint32_t names_used(void);
void names_adopt(void);

/* file.c */

enum { FILE_RING_BYTES = 2 << 20, FILE_BUFFER_EVENTS = FILE_RING_BYTES / sizeof(TrailEvent) / 4 };

/* False, after a warning, if the file cannot be written. */
bool file_open(const char *setting);
void file_start_run(void);
void file_write_modules(void);
void file_write_ring(Ring *ring, uint64_t until);
void file_write_all_rings(void);

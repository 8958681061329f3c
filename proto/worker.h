/*
 * What pttraced and pttrace-worker say to each other. Both come from one build, so a message is a
 * plain struct, followed by any number of bytes and at most one descriptor. daemon/worker/worker.h
 * says what each operation does.
 */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/near-names.h"
#include "common/quantity.h"
#include "proto/history-worker.h"
#include "proto/manifest.h"
#include "proto/mapping.h"
#include "proto/probe-site.h"
#include "proto/trail.h"

#define WORKER_PROGRAM "pttrace-worker"
enum { WORKER_SOCKET_FD = 3 };

typedef struct Nothing {
} Nothing;

typedef struct Identity {
    uid_t uid;
    gid_t gid;
} Identity;

typedef struct Span {
    uint64_t start, size;
} Span;

/* A Mapping. In a list, each takes up its path's bytes and no more. */
typedef struct MappedRange {
    uint64_t start, end, offset, device, inode, generation, shared, writable;
    char path[PATH_MAX];
} MappedRange;

typedef struct ImageRequest {
    uint64_t for_probes;
    MappedRange range;
} ImageRequest;

typedef struct ImageReply {
    FileIdentity identity;
    uint32_t may_be_twin; /* Another file could have had its path and its inode number. */
    uint32_t is_program;
    uint32_t is_layered; /* On overlayfs or FUSE, where a mapping can be of another inode. */
    uint32_t readable;   /* The descriptor is open for reading, and not O_PATH. */
} ImageReply;

typedef struct PieceRequest {
    FileIdentity identity;
    uint64_t offset;
} PieceRequest;

typedef struct PerfMapRequest {
    pid_t pid;
    uid_t owner;
} PerfMapRequest;

/* A function to look for in a file that the process knows as `path`. */
typedef struct FunctionQuery {
    char path[PATH_MAX];
    char name[1024];   /* Empty for none. */
    char version[256]; /* Empty for any. */
    uint64_t exits;    /* Also find how calls can end. */
} FunctionQuery;

typedef struct CommandRequest {
    uint64_t timeout_ns;
    uint64_t arguments; /* So many of the strings that follow. The rest are the environment. */
} CommandRequest;

/* The daemon's own figures for a trail area, whatever the process has written there. */
typedef struct TrailArea {
    uint64_t ring_room, ring_bytes;
    uint32_t session;
    pid_t inner_pid;
} TrailArea;

typedef enum TrailAction {
    TRAIL_BEGIN,
    TRAIL_RUN,
    TRAIL_PAUSE,
    TRAIL_END,
    TRAIL_FORGO_SITES, /* No switcher will come, so the program need not wait for one. */
} TrailAction;

#define DEFAULT_OVERHEAD (10 * PERCENT)

typedef enum SitesState { SITES_NONE, SITES_UNSERVED, SITES_SERVED, SITES_STUCK } SitesState;

/* What a switcher leaves for the daemon, in memory that the two share and that outlasts it. */
enum { MAX_SWITCHED_OFF = 1 << 15 };
typedef struct SwitchLog {
    Error trouble; /* Why some sites are not on, or empty. */
    _Atomic uint32_t count;
    SwitchedOff switched_off[MAX_SWITCHED_OFF];
} SwitchLog;

typedef struct TrailSplitRequest {
    TscConversion tsc;
    uint64_t frozen_ns;
    uint64_t exec_ns; /* Of the process's latest exec, or 0. */
} TrailSplitRequest;

typedef struct TrailSplitReply {
    Span names; /* Within the copy. */
    uint64_t dropped_parts;
    Error note; /* On calls that the rings lack, or empty. */
} TrailSplitReply;

/* What one thread left in one ring. */
typedef struct TrailPart {
    Span events; /* Within the copy. */
    uint64_t first_ns, last_ns;
    pid_t inner_tid;
    uint16_t wrapped; /* Its earlier events were overwritten. */
    uint16_t ended;
    char name[16];
} TrailPart;

/* What one snapshot copies, however many rings the process claims to have. */
#define TRAIL_COPY_MAX_BYTES GIB

#define TRAIL_AREA_UNKNOWN \
    "the process has overwritten libpttrail's memory, or has a later libpttrail than this daemon"

/* Each costs the recording a directory and a file. */
enum { TRAIL_MAX_PARTS = 8192 };

/* X(name, request, reply, the files that it counts as towards a job's deadline) */
// clang-format off
#define WORKER_OPERATIONS(X)                                       \
    X(assume,               Identity,          Nothing,         0) \
    X(let_go,               Nothing,           Nothing,         0) \
    X(enter,                Nothing,           Nothing,         0) \
    X(use_root,             Nothing,           Nothing,         0) \
    X(list_mappings,        Nothing,           Nothing,         1) \
    X(find_stack_pointer,   pid_t,             uint64_t,        1) \
    X(read_word,            uint64_t,          uint64_t,        1) \
    X(read_pages,           Span,              uint64_t,        1) \
    X(see_wait,             Nothing,           uint64_t,        1) \
    X(open_image,           ImageRequest,      ImageReply,      1) \
    X(read_image,           PieceRequest,      Nothing,         0) \
    X(open_tmp,             Nothing,           Nothing,         1) \
    X(open_perf_map,        PerfMapRequest,    uint64_t,        1) \
    X(read_perf_map,        uint64_t,          Nothing,         0) \
    X(find_function,        FunctionQuery,     Span,            1) \
    X(find_probes,          FunctionQuery,     Error,           1) \
    X(find_near_names,      FunctionQuery,     NearNames,       1) \
    X(check_sites,          Nothing,           Nothing,         1) \
    X(open_trail,           pid_t,             Nothing,         1) \
    X(use_trail,            TrailArea,         Nothing,         0) \
    X(switch_trail,         TrailAction,       Nothing,         0) \
    X(take_trail_request,   Nothing,           TrailRequest,    0) \
    X(plan_trail_copy,      Nothing,           uint64_t,        0) \
    X(prepare_trail_copy,   uint64_t,          Nothing,         1) \
    X(take_trail_copy,      Nothing,           Nothing,         1) \
    X(split_trail_copy,     TrailSplitRequest, TrailSplitReply, 1) \
    X(see_sites,            Nothing,           SitesState,      0) \
    X(use_switch_log,       Nothing,           Nothing,         0) \
    X(start_switching,      uint32_t,          Nothing,        99) \
    X(end_switching,        Nothing,           Nothing,        99) \
    X(run_command,          CommandRequest,    Nothing,         0) \
    X(begin_history,        Nothing,           Nothing,         0) \
    X(use_history_pipe,     Nothing,           Nothing,         0) \
    X(use_history_ring,     uint64_t,          Nothing,         0) \
    X(add_history,          HistorySettings,   Nothing,         0) \
    X(add_history_past,     uint32_t,          Nothing,         0) \
    X(remove_history,       uint32_t,          Nothing,         0) \
    X(list_history_threads, ThreadListing,     Nothing,         0) \
    X(add_history_ring,     RingHandover,      Nothing,         0) \
    X(remove_history_rings, ThreadOfSession,   Nothing,         0) \
    X(add_history_image,    uint64_t,          Nothing,         1) \
    X(set_history_code,     CodeUpdate,        CodeReply,       1) \
    X(start_runtime,        RuntimeStart,      RuntimeHook,     1) \
    X(look_at_sleepers,     LookRequest,       Nothing,         1) \
    X(look_at_goroutines,   GoroutineLook,     Nothing,         1) \
    X(name_waited_objects,  uint32_t,          Nothing,         0) \
    X(take_history,         HistoryRequest,    HistoryReply,    1)
// clang-format on

#define OPERATION_NAME(name, ...) OPERATION_##name,
typedef enum Operation { WORKER_OPERATIONS(OPERATION_NAME) } Operation;

/* What goes with a message's struct. */
typedef struct Attachment {
    int fd; /* Or -1. */
    Buffer bytes;
} Attachment;

#define NO_ATTACHMENT ((Attachment){-1})

void attachment_clear(Attachment *attachment);

/* `code` is a request's Operation. In a reply it is 0, or a negative errno before an Error. */
typedef struct Message {
    int32_t code;
    Buffer body;
    Attachment with;
} Message;

void message_clear(Message *message);

int message_send(int socket_fd, int32_t code, Bytes body, const Attachment *with);

/* -ETIMEDOUT once CLOCK_MONOTONIC passes `deadline_ns`, and -EPIPE if the other side has gone. */
int message_receive(int socket_fd, uint64_t deadline_ns, Message *ret);

void mapped_range_from(const Mapping *mapping, MappedRange *ret);
Mapping mapping_from_range(const MappedRange *range); /* It borrows the path. */

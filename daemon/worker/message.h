/* What the daemon and a worker say to each other: JSON, with at most one descriptor and raw bytes.
 */
#pragma once

#include "daemon/access/credentials.h"

/* A piece of executable memory. */
typedef struct Mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint64_t device;
    uint64_t inode;      /* 0 for memory without a file. */
    uint64_t generation; /* 0 if unknown. */
    char *path;
    bool shared;
    uint64_t since_ns;
    bool scanned;  /* Found in /proc, so since_ns is a guess. */
    uint32_t file; /* Its number among a code map's files, from 1; 0 until it has one. */
} Mapping;

typedef ARRAY(Mapping) Mappings;

void mappings_clear(Mappings *mappings);

/* Whether its bytes are the process's own work: anonymous memory, or a shared view of a memfd. */
bool mapping_is_generated(const Mapping *mapping);

/* libssl.so.3 answers to its path, and to "libssl.so.3", "libssl.so" and "libssl". */
bool mapping_is_named(const Mapping *mapping, const char *name);

/* Two files with the same identity are taken to have the same bytes. */
typedef struct FileIdentity {
    uint64_t device;
    uint64_t inode;
    uint64_t size;
    uint64_t modified_ns;
} FileIdentity;

/* worker.h describes each. */
typedef enum Operation {
    OPERATION_ASSUME,
    OPERATION_ENTER,
    OPERATION_USE_ROOT,
    OPERATION_LIST_MAPPINGS,
    OPERATION_OPEN_IMAGE,
    OPERATION_READ_IMAGE,
    OPERATION_READ_SLEEPER,
    OPERATION_FIND_FUNCTION,
    OPERATION_OPEN_TMP,
    OPERATION_OPEN_PERF_MAP,
    OPERATION_READ_PERF_MAP,
    OPERATION_READ_PAGES,
    OPERATION_OPEN_TRAIL,
    OPERATION_FIND_PROBES,
    OPERATION_FIND_NEAR_NAMES,
    OPERATION_CHECK_SITES,
    OPERATION_SEE_WAIT,
    OPERATION_READ_WORD,
    OPERATION_RUN_COMMAND,
} Operation;

/* A request or a reply. Each operation uses the few fields that it needs. */
typedef struct Message {
    Operation operation;
    int32_t code; /* In a reply, 0 or a negative errno; `text` then tells more. */
    char *text;
    Credentials credentials;
    Mapping mapping;
    Mappings mappings;
    FileIdentity identity;
    pid_t tid;
    uid_t uid;
    uint64_t offset;
    uint64_t size;
    uint64_t ip;
    uint64_t sp;
    bool flag;
    bool is_program;
    char *version;
    Strings arguments;
    Strings environment;

    bool has_fd;
    int fd;
    Buffer payload;
} Message;

void message_clear(Message *message);

int message_send(int socket_fd, const Message *message);

/* -ETIMEDOUT once CLOCK_MONOTONIC passes `deadline_ns`, and -EPIPE if the other side has gone. */
int message_receive(int socket_fd, uint64_t deadline_ns, Message *ret);

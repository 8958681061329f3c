/* The operations, as they run inside a worker process. */
#pragma once

#include "daemon/worker/message.h"

/* The most of a file or of memory that one reply carries. */
#define PIECE_BYTES MIB

/* The process that the worker is turned to. */
typedef struct Subject {
    int thread_fd; /* /proc/PID/task/TID, or -1 if the process has exited */
    int root_fd;
} Subject;

typedef int OperationHandler(Subject *subject, Message *request, Message *reply, Error *error);

/* process.c */
int list_mappings(int dir_fd, const char *path, Mappings *ret, Error *error);
OperationHandler serve_enter, serve_use_root, serve_list_mappings, serve_read_sleeper,
    serve_read_word, serve_see_wait;

/* command.c */
OperationHandler serve_run_command;

/* files.c */
OperationHandler serve_open_image, serve_read_image;

/* jit.c */
OperationHandler serve_open_tmp, serve_open_perf_map, serve_read_perf_map, serve_read_pages;

/* trail.c */
OperationHandler serve_open_trail;

/* probes.c */
OperationHandler serve_find_probes, serve_find_near_names, serve_check_sites, serve_find_function;

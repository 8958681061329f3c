/* The program that `ptctl doctor --self-test` records: a fork of ptctl that makes known calls. */
#pragma once

#include <sys/types.h>

#include "common/error.h"

/* The calls, without this prefix, and each with its callees in brackets. */
#define SELF_TEST_PREFIX "self_test_"
#define SELF_TEST_CALLS "outer(inner(leaf leaf) inner(leaf leaf) inner(leaf leaf)) probed"
#define SELF_TEST_ARGUMENT UINT64_C(0x5e1f7e57) /* Of self_test_probed(). */

/* ptctl exports these, so that they keep their names when it is stripped. */
void self_test_outer(void);
void self_test_inner(void);
void self_test_leaf(void);
void self_test_probed(uint64_t argument);

typedef enum ProgramKind {
    PROGRAM_PLAIN,
    PROGRAM_WITH_SPANS, /* It marks each call through libpttrail. */
    PROGRAM_SLOW,       /* Each leaf lasts for several samples. */
} ProgramKind;

typedef struct Program {
    pid_t pid;
    int fd;
} Program;

/* Returns once it is ready. -ELIBACC if it needs libpttrail, and that is not installed. */
int program_start(ProgramKind kind, Program *ret, Error *error);

/* Has it make its calls, and waits for that. It then stays until program_end(). */
int program_run(const Program *program, Error *error);

/* Does nothing to a zeroed one. */
void program_end(Program *program);

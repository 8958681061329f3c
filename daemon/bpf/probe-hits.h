/* What probe.bpf.c and the daemon share. */
#pragma once

#include <linux/types.h>

enum {
    HIT_RING_BYTES = 1 << 20,
    GO_STACK_BASE_OFFSET = 8, /* A goroutine's struct starts with the two ends of its stack. */
};

/* The registers that carry integer arguments in C or in Go. */
enum { HIT_DI, HIT_SI, HIT_DX, HIT_CX, HIT_R8, HIT_R9, HIT_AX, HIT_BX, HIT_REGISTERS };

typedef struct RawHit {
    __u64 time_ns; /* CLOCK_MONOTONIC in the ring. */
    __s32 tid;     /* These two are laid out as struct bpf_pidns_info. */
    __s32 pid;
    __u64 hardware; /* A hardware breakpoint reports it, and not a uprobe. */
    __u64 ip;
    __u64 sp;
    __u64 stack_top; /* The word at `sp`. */
    __u64 goroutine;
    __u64 stack_base;
    __u64 registers[HIT_REGISTERS];
} RawHit;

/* What the stand-in PT device and the programs in the guest agree on. */
#pragma once

#include <linux/types.h>

#define FAKEPT_DEVICE "/dev/fakept"
#define FAKEPT_MAX_RANGES 2

/* An ioctl that returns a descriptor which looks like one of KVM's virtual machines. */
#define FAKEPT_POSE_AS_VM 0xfa01

/* The fields of perf_event_attr.config, placed as on every Intel CPU. */
enum {
    FAKEPT_PASSTHROUGH = 1 << 0,
    FAKEPT_CYC = 1 << 1,
    FAKEPT_MTC = 1 << 9,
    FAKEPT_TSC = 1 << 10,
    FAKEPT_NORETCOMP = 1 << 11,
    FAKEPT_BRANCH = 1 << 13,
    FAKEPT_MTC_PERIOD = 0xf << 14,
    FAKEPT_CYC_THRESH = 0xf << 19,
    FAKEPT_PSB_PERIOD = 0xf << 24,
};

/* What a read() of the device yields: how the reading thread is being traced at that moment. */
typedef struct FakeptState {
    __u64 tracing; /* if 0, so is the rest */
    __u64 config;  /* perf_event_attr.config */
    __u64 ring_size;
    __u64 ranges_in_files; /* how many were given as offsets in a file */
    struct {
        __u64 start;
        __u64 size;
    } ranges[FAKEPT_MAX_RANGES]; /* address filters, as the perf core resolved them */
} FakeptState;

/*
 * What the kernel hooks (daemon/bpf/history.bpf.c) write to a history worker's ring. Where the
 * hooks cannot be had, the worker makes the same events from perf records. Both BPF and ordinary C
 * include this. Times in the ring are on CLOCK_MONOTONIC, the only clock that BPF has.
 */
#pragma once

#include <linux/types.h>

/* A wait of this length is always an event of its own, with its stack. */
#define LONG_WAIT_NS 100000000ULL

enum {
    STACK_PIECE_BYTES = 2048,
    STACK_REGISTERS = 17, /* As DWARF numbers them, up to the instruction pointer. */
    TASK_NAME_BYTES = 16,
    TITLE_BYTES = 100,
    WAIT_ARGUMENTS = 3, /* Of a system call: enough for a futex's address, operation and value. */
};

typedef enum HistoryFlags {
    HISTORY_SAMPLES = 1 << 0,    /* For the sample engine. Others get a few, to explain stalls. */
    HISTORY_EVERY_WAIT = 1 << 1, /* No wait is merely counted. */
    HISTORY_FRAME_POINTERS = 1 << 2, /* Stacks come with the kernel's walk of them. */
} HistoryFlags;

/* A stack is a HOOK_REGISTERS and its pieces, and belongs to the next event from the same CPU. */
typedef enum HookKind {
    HOOK_REGISTERS, /* HookRegisters */
    HOOK_STACK,     /* HookPiece */
    HOOK_RUNTIME,   /* HookRuntimePiece */
    HOOK_EXCERPT,   /* HookExcerpt */
    HOOK_CALLCHAIN, /* HookPiece of addresses, innermost first */
    HOOK_OBJECT,    /* HookObject, for the next wait from the same CPU */
    HOOK_SAMPLE,    /* HookEvent */
    HOOK_WAIT,      /* HookEvent */
    HOOK_EXIT,      /* HookEvent */
    HOOK_MARK,      /* HookMark */
    HOOK_BIRTH,     /* HookTask */
    HOOK_NAME,      /* HookTask */
    HOOK_EXEC,      /* HookTask */
    HOOK_TITLE,     /* HookTitle */
    HOOK_KINDS,
} HookKind;

typedef struct HookHead {
    __u32 kind;
    __u32 session;
    __s32 tid;
    __u32 cpu;
} HookHead;

typedef struct HookRegisters {
    HookHead head;
    __u64 values[STACK_REGISTERS];
} HookRegisters;

typedef struct HookPiece {
    HookHead head;
    __u32 offset; /* From the stack pointer. A page that was not in memory is left out. */
    __u32 size;
    __u8 bytes[STACK_PIECE_BYTES];
} HookPiece;

enum { RUNTIME_OFFSETS = 18, RUNTIME_PIECE_ITEMS = 16 };

/* What the hooks need to take a runtime's frames. Only that runtime gives the numbers a meaning. */
typedef struct RuntimeHook {
    __u64 address;
    __u32 walker; /* Which runtime's walk to use. 0 for none. */
    __u16 offsets[RUNTIME_OFFSETS];
} RuntimeHook;

/* One step of that walk, such as a frame. Its meaning is the runtime's too. */
typedef struct RuntimeItem {
    __u64 address;
    __u32 stamp;
    __u32 place;
} RuntimeItem;

typedef struct HookRuntimePiece {
    HookHead head;
    __u32 offset, size; /* In bytes, as in a HookPiece. */
    RuntimeItem items[RUNTIME_PIECE_ITEMS];
} HookRuntimePiece;

/* A dying process's names cannot be read later, so its stack brings the memory that holds them. */
typedef struct HookExcerpt {
    HookHead head;
    __u64 address;
    __u64 size;
    __u8 bytes[];
} HookExcerpt;

/* What a thread waited for. A file's path follows, with its NUL. */
typedef struct HookObject {
    HookHead head;
    __u64 inode;
    __u16 mode; /* The file's type, as in st_mode. The rest is for a socket. */
    __u16 family;
    __u16 protocol;
    __u16 peer_port; /* In network order. */
    __u8 peer_address[16];
    __u16 own_port; /* Likewise. */
} HookObject;

typedef enum WakerKind {
    WAKER_UNKNOWN,
    WAKER_THREAD, /* Only this kind has IDs: the owner could record it. */
    WAKER_OTHER_USER,
    WAKER_KERNEL_THREAD,
    WAKER_INTERRUPT,
    WAKER_LOCK_OWNER, /* This one too. It has not ended the wait, but the lock names it. */
    WAKER_KINDS,
} WakerKind;

typedef struct Waker {
    __u32 kind;
    __s32 pid;
    __s32 tid;
} Waker;

static inline int waker_has_ids(const Waker *waker) {
    return waker->kind == WAKER_THREAD || waker->kind == WAKER_LOCK_OWNER;
}

/*
 * The outermost place at which a thread has had a counted wait, taken data from a socket, or been
 * sampled in epoll_wait() or its like; and how often. That shows a saturated loop going round.
 */
typedef struct Passes {
    __u64 stack_pointer;
    __u32 count;
    __u32 is_input; /* It is the place of a socket's read. */
} Passes;

/* Short waits that were only counted. The second of each pair is for preemption. */
typedef struct WaitCounts {
    __u64 ns[2];
    __u32 count[2];
} WaitCounts;

typedef enum HookEventFlags {
    EVENT_FIRST = 1 << 0,     /* `since_ns` is when recording of the thread began. */
    EVENT_HIDDEN = 1 << 1,    /* Up to `since_ns`, the owner had no right to the process. */
    EVENT_PREEMPTED = 1 << 2, /* The rest are for a wait. */
    EVENT_STAND_IN = 1 << 3,  /* See WaitDetail. */
    EVENT_IN_SYSCALL = 1 << 4,
    EVENT_HAS_OBJECT = 1 << 5,
    EVENT_HAS_STACK = 1 << 6, /* For a sample too. */
    EVENT_UNINTERRUPTIBLE = 1 << 7,
    EVENT_STOPPED = 1 << 8,
    EVENT_FROZEN = 1 << 9,
    EVENT_THROTTLED = 1 << 10, /* Its cgroup's quota kept it from the CPU. */

    /* What is noted as a thread leaves the CPU. */
    EVENT_LEAVING_FLAGS = EVENT_PREEMPTED | EVENT_UNINTERRUPTIBLE | EVENT_STOPPED | EVENT_FROZEN,
} HookEventFlags;

/*
 * An event accounts for all of its thread's time from `since_ns` to `time_ns`: what was neither
 * counted nor its own wait was spent on the CPU. If `since_ns` is not the time of the last event
 * that arrived, something was lost in between.
 */
typedef struct HookEvent {
    HookHead head;
    __u64 since_ns;
    __u64 time_ns;
    WaitCounts counted;
    Passes passes;
    __u32 resident_pages; /* HOOK_SAMPLE: the process's. */
    __u32 flags;

    /* HOOK_WAIT */
    Waker waker;
    char waker_name[TASK_NAME_BYTES]; /* If it is another process. */
    __u64 left_ns;
    __u64 woken_ns; /* Or 0. */
    __u64 syscall;
    __u64 arguments[WAIT_ARGUMENTS];
} HookEvent;

/* Moments that may turn out to explain the death of the process. Each comes with its stack. */
typedef enum MarkKind {
    MARK_NONE,
    MARK_FAULT,  /* A signal for the thread's own instruction, which a handler may yet deal with. */
    MARK_SIGNAL, /* A signal that ends the process. */
    MARK_PANIC,  /* One of the others, whose stack shows a panic in Go or Rust. */
    MARK_EXIT,   /* The thread ends the process with a code other than 0. */

    /*
     * The thread reads a page for the first time. By the time that a panic in Rust ends the process
     * its stack is gone, but unwinding it has taken code and tables that nothing else uses.
     */
    MARK_FIRST_TOUCH,
    MARK_KINDS,
} MarkKind;

typedef struct HookMark {
    HookHead head;
    __u64 time_ns;
    __u64 kind;
} HookMark;

typedef struct HookFault {
    __u64 time_ns; /* 0 for none. */
    __u64 address;
    __s16 signal;
    __s16 code;
    __u32 is_near_stack_pointer;
} HookFault;

typedef struct HookTask {
    HookHead head;
    __u64 time_ns;
    __s64 inner_tid;
    char name[TASK_NAME_BYTES];
} HookTask;

/* Where a process's command line lies. Its environment follows, and a title may take that too. */
typedef struct TitleArea {
    __u64 start;
    __u32 argument_bytes;
    __u32 room_bytes;
} TitleArea;

static inline TitleArea title_area(__u64 start, __u64 arguments_end, __u64 environment_end) {
    __u64 end = environment_end > arguments_end ? environment_end : arguments_end;

    return (TitleArea){start, (__u32)(arguments_end - start), (__u32)(end - start)};
}

/* The start of that area. */
typedef struct Title {
    __u32 argument_bytes;
    char text[TITLE_BYTES];
} Title;

typedef struct HookTitle {
    HookHead head;
    __u64 from_ns, to_ns;
    Title title;
} HookTitle;

/* What the hooks hold of a thread between its events. The daemon reads it for a snapshot. */
typedef struct HookThread {
    __u32 session;
    __u32 flags; /* For its next event. */
    __u64 since_ns;
    WaitCounts counted;
    Passes passes;
    __u64 left_ns; /* 0 while it runs. */
    __u64 back_ns; /* Set from its return to the CPU until that wait has been judged. */
    __u64 woken_ns;
    __u64 frame_pointer;       /* As it left the CPU. /proc does not tell this register. */
    __u64 file, file_identity; /* From kernel addresses, which the daemon clears. */
    __u64 page_address;        /* Of its latest page fault. */
    __u64 throttled_ns;        /* Its cgroups' total, as of its last event. */
    __u64 placed_ns;           /* When it last sent a wait in a system call. */
    __u64 runtime_thread;      /* Where its runtime's record of it was last found. */
    HookFault fault;           /* Its latest. */
    Waker waker;
    char waker_name[TASK_NAME_BYTES];
    Waker sender; /* If an interrupt woke it while a task was writing to a socket: that task, */
    __u32 sender_ports; /* and the ports of the other end. */
    __u32 slot;         /* Of its HookProcess. */
    __u32 owner;
    __u32 busy; /* A hook is at work on it, and a timer must keep out. */
} HookThread;

typedef enum WaitDetail {
    WAIT_COUNTED,
    WAIT_STAND_IN, /* Chosen by lot. Its stack stands for the counted waits around it. */
    WAIT_SINGLE,
} WaitDetail;

/*
 * A process may have 500 short waits a second as events, after a first thousand. `*spent_ns` keeps
 * that account, as the time up to which the allowance is used. The further ahead it lies, the
 * longer the period below which waits are only counted. Such a wait becomes a stand-in with a
 * probability in proportion to its length, so time by stack is unbiased.
 */
static inline WaitDetail judge_wait(__u64 *spent_ns, __u64 now_ns, __u64 length_ns, int preempted,
                                    __u32 random) {
    enum { COST_NS = 2000000, BURST_NS = 2000000000, DOUBLING_SHIFT = 24 };
    enum { SHORTEST_PERIOD_SHIFT = 14, LONGEST_PERIOD_SHIFT = 30 };
    __u64 spent = *spent_ns > now_ns ? *spent_ns : now_ns, period_ns = 0;

    if (length_ns >= LONG_WAIT_NS)
        return WAIT_SINGLE;
    if (spent > now_ns + BURST_NS) {
        __u64 shift = SHORTEST_PERIOD_SHIFT + ((spent - now_ns - BURST_NS) >> DOUBLING_SHIFT);

        if (shift > LONGEST_PERIOD_SHIFT)
            return WAIT_COUNTED;
        period_ns = 1ULL << shift;
    }
    if (length_ns < period_ns && (preempted || (random & (period_ns - 1)) >= length_ns))
        return WAIT_COUNTED;

    *spent_ns = spent + COST_NS;
    return length_ns < period_ns ? WAIT_STAND_IN : WAIT_SINGLE;
}

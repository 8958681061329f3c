/* Each way to enter and leave a function, once, in what is both C and C++. */
#include <pttrail.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>

#define APART __attribute__((noinline))

enum { SIGNAL_STACK_BYTES = 64 << 10 };

void tour(void);

static volatile int sink;
static volatile int three = 3;
static sigjmp_buf landing;

APART static void leaf(void) {
    sink = sink + 1;
}

/* An event for which the frames before it must be over, with a frame larger than any of theirs. */
APART static void roomy(void) {
    volatile int room[500];

    room[sink % 8] = 1;
    sink = room[sink % 8];
}

__attribute__((always_inline)) static inline void inlined(void) {
    leaf();
}

APART static void recurse(int depth) { // NOLINT(misc-no-recursion)
    if (depth > 1)
        recurse(depth - 1);
    leaf();
}

APART static void grow(int bytes) {
    leaf();
    ((volatile char *)__builtin_alloca((size_t)bytes))[0] = 1;
    leaf();
}

APART static void realign(void) {
    __attribute__((aligned(256))) volatile char line[256];

    line[0] = 1;
    grow(line[0] * 5000);
}

APART static void calls(void) {
    inlined();
    inlined();
    recurse(three);
    realign();
}

APART static int tail_end(int n) {
    return sink + n;
}

APART PTTRAIL_SKIP static int tail_unseen(int n) {
    return tail_end(n + 1);
}

APART static int tail_middle(int n) {
    return tail_unseen(n + 1);
}

APART static int tails(int n) {
    return tail_middle(n + 1);
}

APART static void leap(void) {
    siglongjmp(landing, 1);
}

APART static void dive(void) {
    leap();
}

APART static void jumps(void) {
    if (sigsetjmp(landing, 0) == 0)
        dive();
    if (sigsetjmp(landing, 0) == 0)
        dive();
    roomy();
    if (sigsetjmp(landing, 0) == 0)
        dive();
}

static void on_signal(int number) {
    leaf();
    if (number == SIGUSR2)
        leap();
}

APART static void provoke(int number) {
    raise(number);
    leaf();
}

APART static void signals_on(void *memory) {
    struct sigaction action;
    stack_t stack = {memory, memory ? 0 : SS_DISABLE, SIGNAL_STACK_BYTES};

    memset(&action, 0, sizeof(action));
    action.sa_handler = on_signal;
    action.sa_flags = SA_ONSTACK;
    sigaltstack(&stack, NULL);
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGUSR2, &action, NULL);

    provoke(SIGUSR1);
    if (sigsetjmp(landing, 1) == 0)
        provoke(SIGUSR2);
    roomy();
}

APART static void signals(void) {
    static char below[SIGNAL_STACK_BYTES];
    char above[SIGNAL_STACK_BYTES];

    signals_on(below);
    signals_on(above);
    signals_on(NULL);
}

APART PTTRAIL_SKIP static void interpret(const char *name, int depth) { // NOLINT(misc-no-recursion)
    pttrail_enter(pttrail_name(name));
    if (depth > 1) {
        interpret("first", depth - 1);
        interpret("second", depth - 1);
    }
    sink = sink + 1;
}

APART static void spans(void) {
    pttrail_begin(pttrail_name("outer"));
    leaf();
    {
        PTTRAIL_SCOPE(pttrail_name("scope"));
        leaf();
    }
    leaf();
    pttrail_end(pttrail_name("outer"));
    interpret("script", 2);
    leaf();
}

#ifdef __cplusplus
struct Guard {
    APART ~Guard() {
        leaf();
    }
};

APART static void thrower(void) {
    throw 1;
}

APART static void guarded(void) {
    Guard guard;

    thrower();
}

APART static void exceptions(void) {
    for (int i = 0; i < 2; i++)
        try {
            guarded();
        } catch (int) {
            roomy();
        }
}
#endif

void tour(void) {
    calls();
    sink = tails(three);
    jumps();
    signals();
    spans();
#ifdef __cplusplus
    exceptions();
#endif
}

/*
 * OCaml 5 runs its code on stacks of its own, and switches to the thread's for a call to C, so the
 * stack pointer that such a call finds is the same at any depth. OCaml's is then in rbx. Those
 * stacks also move as they grow, and each fiber has one. So an event gets a made-up stack pointer,
 * from how many bytes of them are in use.
 */
#include "client/runtime/runtime.h"

/* Where the made-up stack begins, above the C functions that OCaml calls. It is OCaml's limit. */
#define MAX_DEPTH (1 * GIB)

/* The first members of stack_handler and stack_info in caml/fiber.h, and of caml_domain_state. */
typedef struct OcamlHandler {
    uint64_t closures[3];
    const OcamlStack *parent;
} OcamlHandler;

struct OcamlStack {
    uint64_t sp; /* While a child runs. */
    uint64_t exception;
    const OcamlHandler *handler; /* Lies at the stack's high end, as this does at the low one. */
};

struct OcamlDomain {
    uint64_t minor_heap[5];
    const OcamlStack *stack;
};

void ocaml5_record(uint32_t name, TrailKind kind, uint64_t sp, const OcamlDomain *domain,
                   uint64_t pc) {
    const OcamlStack *stack = domain->stack;

    /* A compiler that keeps its stack pointer elsewhere gets no events, rather than wrong ones. */
    if (!*pttrail_state || sp <= (uint64_t)stack || sp > (uint64_t)stack->handler)
        return;

    uint64_t depth = (uint64_t)stack->handler - sp;
    while ((stack = stack->handler->parent))
        depth += (uint64_t)stack->handler - stack->sp;

    sp = (uint64_t)__builtin_frame_address(0) + MAX_DEPTH - depth;
    pttrail_record(name, kind, sp, sp, pc);
}

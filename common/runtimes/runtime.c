#include "common/runtimes/runtime.h"

#include "common/runtimes/go/go.h"
#include "common/runtimes/hotspot/hotspot.h"
#include "common/runtimes/python/python.h"

static const RuntimeType *const types[] = {&python_runtime, &go_runtime, &hotspot_runtime};

RuntimeBinary runtime_recognise(Bytes file) {
    for (size_t i = 0; i < ELEMENTSOF(types); i++) {
        RuntimeBinary binary = {types[i]};

        if (types[i]->recognise(file, &binary))
            return binary;
    }
    return (RuntimeBinary){0};
}

int mixed_stack_add(MixedStack *mixed, uint64_t word) {
    Backtrace *stack = &mixed->stack;

    if (word == FRAMES_SKIPPED && stack->frames.count > 0 &&
        stack->frames.items[stack->frames.count - 1].address == FRAMES_SKIPPED)
        return 0;
    return ARRAY_PUSH(&stack->frames, (BacktraceFrame){word});
}

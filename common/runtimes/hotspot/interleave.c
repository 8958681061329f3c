/* Puts Java's frames in the place of the generated code and of libjvm's own. */
#include "common/runtimes/hotspot/internal.h"
#include "common/runtimes/hotspot/jdk.h"

typedef struct Merge {
    const Hotspot *jvm;
    MixedStack *mixed;
    bool has_left_library;
} Merge;

static bool is_in_libjvm(const Hotspot *jvm, uint64_t address) {
    return address >= jvm->place.code_start && address < jvm->place.code_end;
}

static int add_java(Merge *merge, JavaFrame frame) {
    const JavaMethod *method = frame.method;
    MixedStack *mixed = merge->mixed;

    if (!method)
        return mixed_stack_add(mixed, FRAMES_SKIPPED);
    if (method->is_hidden)
        return 0;
    if (!merge->has_left_library) {
        mixed->library_frames = mixed->stack.frames.count;
        merge->has_left_library = !is_jdk_method(method->function);
    }

    NamedFrame named = {runtime_frame_word(hotspot_mix(method->hash, frame.line)), method->function,
                        method->file, method->first_line, frame.line};
    return ARRAY_PUSH(&mixed->named, named) ?: mixed_stack_add(mixed, named.word);
}

/* The stack of a compiler, a collector or the like stays as it is. Returns 0 for any other. */
static int keep_housekeeping(const Hotspot *jvm, const Backtrace *native, MixedStack *mixed) {
    const BacktraceFrame *first =
        ARRAY_FIND(frame, &native->frames, is_in_libjvm(jvm, frame->address));

    if (!first)
        return 0;
    ARRAY_FOREACH(frame, &native->frames)
        if (ARRAY_PUSH(&mixed->stack.frames, *frame) < 0)
            return -ENOMEM;
    mixed->library_frames = (size_t)(first - native->frames.items);
    mixed->is_housekeeping = native->complete;
    return 1;
}

int hotspot_interleave(Runtime *runtime, Bytes taken _unused_, const Backtrace *native,
                       bool keeps_innermost, MixedStack *mixed) {
    Merge merge = {hotspot_of(runtime), mixed};
    JavaStack *java = &hotspot_of(runtime)->stack;
    size_t step = 0, next = 0;
    int r = 0;

    mixed->stack.frames.count = mixed->named.count = mixed->library_frames = 0;
    mixed->stack.complete = native->complete;
    mixed->is_housekeeping = false;
    if (java->ends.count == 0)
        return keep_housekeeping(merge.jvm, native, mixed);
    if (native->frames.count > 1 && is_in_libjvm(merge.jvm, native->frames.items[1].address))
        java->libjvm_call = native->frames.items[1].address;

    ARRAY_FOREACH(frame, &native->frames) {
        if (hotspot_is_generated(merge.jvm, frame->address) && step < java->ends.count) {
            for (size_t end = java->ends.items[step++]; r >= 0 && next < end; next++)
                r = add_java(&merge, java->frames.items[next]);
        } else if (!is_in_libjvm(merge.jvm, frame->address) || (keeps_innermost && next == 0)) {
            r = mixed_stack_add(mixed, frame->address);
        }
        if (r < 0)
            return r;
    }
    return mixed->stack.frames.count > 0 ? 1 : mixed_stack_add(mixed, FRAMES_SKIPPED) ?: 1;
}

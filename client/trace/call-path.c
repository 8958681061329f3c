#include "client/trace/call-path.h"

#include "client/trace/history-names.h"
#include "client/trace/runtime-frames.h"
#include "common/text.h"

int call_path_name(Trace *trace, uint32_t chain, uint64_t time_ns, CallPath *path) {
    _cleanup_(backtrace_clear) Backtrace stack = {0};

    path->frames.count = 0;
    path->process = history_chain_owner(trace, chain);
    path->time_ns = time_ns;
    if (history_name_stack(trace, chain, time_ns, &stack) < 0)
        return -ENOMEM;

    ARRAY_FOREACH(frame, &stack.frames) {
        PathFrame next = {.address = frame->address};

        for (const InlinedCall *call = frame->inlined; call; call = call->outer) {
            next.symbol = call->symbol;
            if (ARRAY_PUSH(&path->frames, next) < 0)
                return -ENOMEM;
            next = (PathFrame){.line = call->called_at};
        }
        next.symbol = frame->symbol;
        if (ARRAY_PUSH(&path->frames, next) < 0)
            return -ENOMEM;
    }
    if (stack.complete || stack.frames.count == 0)
        return 0;

    const Symbol *truncated = symbol_pool_state(trace->symbols, STATE_TRUNCATED);
    return truncated ? ARRAY_PUSH(&path->frames, (PathFrame){truncated}) : -ENOMEM;
}

SourceLine call_path_line(const CallPath *path, size_t frame) {
    const PathFrame *at = &path->frames.items[frame];

    return at->address ? process_frame_line(path->process, at->address, path->time_ns) : at->line;
}

bool symbol_is_in_c_library(const Symbol *symbol) {
    const char *file = symbol->image ? path_basename(symbol->image) : "";

    return skip_prefix(file, "libc.so") || skip_prefix(file, "libc-") ||
           skip_prefix(file, "libpthread");
}

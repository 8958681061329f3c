/* What a history keeps in case the process dies: its marks, and the growth of its memory. */
#include "daemon/helper/history/process.h"

#define PAGE_BYTES (4 * KIB)

/* Unwinding the stack after a panic runs every destructor. */
#define LONGEST_PANIC_NS (60 * NS_PER_S)

enum { MAX_MARKS = 64, MAX_TOUCHES = 16, MAX_MEMORY_POINTS = 256, MEMORY_STEPS = 16 };

/* The kernel's walk of frame pointers helps only where the copy of the stack falls short. */
static uint32_t add_best_stack(ProcessHistory *process, const RawStack *raw, uint64_t time_ns) {
    RawStack whole = *raw;

    whole.is_of_mark = true;
    RawStack copy_alone = whole;
    copy_alone.callers = process->code.by_callchain ? raw->callers : (Buffer){0};
    uint32_t stack = process_add_stack(process, NULL, &copy_alone, time_ns);
    size_t frames = process->backtrace.frames.count;
    if (process->backtrace.complete || raw->callers.count == 0)
        return stack;

    uint32_t walked = process_add_stack(process, NULL, &whole, time_ns);
    bool has_holes =
        ARRAY_FIND(frame, &process->backtrace.frames, frame->address == FRAMES_SKIPPED);
    return process->backtrace.frames.count > frames && !has_holes ? walked : stack;
}

void process_take_mark(ProcessHistory *process, const HookMark *mark, const RawStack *raw) {
    uint64_t time_ns = process_time(process, mark->time_ns);
    HistoryMarks *marks = &process->marks;

    if (!raw || mark->kind >= MARK_KINDS)
        return;

    size_t alike = 0;
    const HistoryMark *oldest = NULL;
    ARRAY_FOREACH(each, marks)
        if (each->kind == mark->kind &&
            (each->tid == mark->head.tid || each->kind == MARK_FIRST_TOUCH) && alike++ == 0)
            oldest = each;

    bool replaces = alike >= (mark->kind == MARK_FIRST_TOUCH ? MAX_TOUCHES : 1);
    if (replaces || marks->count == MAX_MARKS)
        ARRAY_REMOVE(marks, replaces ? (size_t)(oldest - marks->items) : 0, 1);
    (void)ARRAY_PUSH(marks, (HistoryMark){(MarkKind)mark->kind, mark->head.tid, time_ns,
                                          add_best_stack(process, raw, time_ns)});
}

/* The stack up to the frame at which a panic begins, or 0. */
static uint32_t stack_of_panic(ProcessHistory *process, const HistoryMark *mark) {
    static const char *const signs[] = {"rust_panic", "rust_begin_unwind", "runtime.gopanic"};
    uint32_t found = 0;

    for (uint32_t chain = mark->stack; chain;
         chain = process->chains.nodes.items[chain - 1].parent) {
        const char *name = process_code_name(
            &process->code, process->chains.nodes.items[chain - 1].word, mark->time_ns);

        for (size_t i = 0; i < ELEMENTSOF(signs); i++)
            found = strstr(name, signs[i]) ? chain : found;
    }
    return found;
}

HistoryMark process_find_panic(ProcessHistory *process) {
    const HistoryMarks *marks = &process->marks;
    const HistoryMark *ending =
        ARRAY_FIND(mark, marks, mark->kind == MARK_EXIT || mark->kind == MARK_SIGNAL);

    for (size_t i = marks->count; ending && i-- > 0;) {
        const HistoryMark *mark = &marks->items[i];
        bool is_near =
            mark->tid == ending->tid && mark->time_ns + LONGEST_PANIC_NS > ending->time_ns;
        uint32_t stack = is_near ? stack_of_panic(process, mark) : 0;

        if (stack)
            return (HistoryMark){MARK_PANIC, mark->tid, mark->time_ns, stack};
    }
    return (HistoryMark){0};
}

/* The last point is always the latest reading, and is kept once it has moved far from the one
 * before. */
void process_note_memory(ProcessHistory *process, uint64_t time_ns, uint64_t pages) {
    MemoryPoints *points = &process->memory;

    if (points->count >= 2) {
        uint64_t last = points->items[points->count - 1].bytes,
                 before = points->items[points->count - 2].bytes;

        points->count -= MAX(last, before) - MIN(last, before) < before / MEMORY_STEPS;
    }
    if (points->count == MAX_MEMORY_POINTS)
        ARRAY_REMOVE(points, 0, 1);
    (void)ARRAY_PUSH(points, (MemoryPoint){time_ns, pages * PAGE_BYTES});
}

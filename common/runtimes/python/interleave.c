/* Puts Python's frames in the place of the interpreter's own, among the other native frames. */
#include "common/runtimes/python/internal.h"
#include "common/text.h"

typedef struct Merge {
    Python *python;
    const Backtrace *native;
    size_t next; /* The first native frame that has not been dealt with. */
    MixedStack *mixed;
    bool has_left_library;
} Merge;

static bool is_interpreters(const Merge *merge, size_t index) {
    uint64_t address = merge->native->frames.items[index].address;

    return address >= merge->python->place.code_start && address < merge->python->place.code_end;
}

static int add_native(Merge *merge, size_t end, bool with_interpreters) {
    for (; merge->next < end; merge->next++)
        if ((with_interpreters || !is_interpreters(merge, merge->next)) &&
            mixed_stack_add(merge->mixed, merge->native->frames.items[merge->next].address) < 0)
            return -ENOMEM;
    return 0;
}

/* Just past the native frame that holds the anchor. Without one, at the interpreter's next frame.
 */
static size_t find_loop(const Merge *merge, uint64_t anchor) {
    size_t end = merge->next;

    while (end < merge->native->frames.count &&
           (anchor ? merge->native->frames.items[end].sp <= anchor : !is_interpreters(merge, end)))
        end++;
    return end;
}

/* 3.13 puts a frame of its own below some calls of __init__, which no traceback shows. */
static bool is_shim(const NamedFrame *frame) {
    return streq(frame->file, "__init__") && streq(frame->function, "__init__");
}

/* The standard modules through which other code waits. */
static bool is_in_library(const NamedFrame *frame) {
    static const char *const files[] = {"queue.py", "selectors.py", "socket.py", "ssl.py",
                                        "threading.py"};

    for (size_t i = 0; i < ELEMENTSOF(files); i++)
        if (streq(path_basename(frame->file), files[i]))
            return true;
    return false;
}

static int add_frame(Merge *merge, const RuntimeItem *item) {
    NamedFrame frame;

    if (!python_name_frame(merge->python, item, &frame))
        return mixed_stack_add(merge->mixed, FRAMES_SKIPPED);
    if (is_shim(&frame))
        return 0;
    if (!merge->has_left_library) {
        merge->mixed->library_frames = merge->mixed->stack.frames.count;
        merge->has_left_library = !is_in_library(&frame);
    }
    return ARRAY_PUSH(&merge->mixed->named, frame) ?: mixed_stack_add(merge->mixed, frame.word);
}

/* Passes the frames of one call of the interpreter's loop. Returns the item after them, or zeros.
 */
static RuntimeItem skip_frames(Cursor *items, size_t *ret_count) {
    RuntimeItem item;

    for (*ret_count = 0; items->left >= sizeof(item); ++*ret_count) {
        cursor_read(items, &item, sizeof(item));
        if (item.place >= PLACE_GIL)
            return item;
    }
    return (RuntimeItem){0};
}

int python_interleave(Runtime *runtime, Bytes taken, const Backtrace *native, bool keeps_innermost,
                      MixedStack *mixed) {
    Merge merge = {python_of(runtime), native, 0, mixed};
    Cursor items = cursor_over(taken);
    RuntimeItem after;

    python_trim_codes(merge.python);
    mixed->stack.frames.count = mixed->named.count = 0;
    do {
        Cursor frames = items;
        size_t count;

        after = skip_frames(&items, &count);
        if (count > 0 &&
            add_native(&merge, find_loop(&merge, after.place == PLACE_ANCHOR ? after.address : 0),
                       TAKE(keeps_innermost, false)) < 0)
            return -ENOMEM;
        for (RuntimeItem item; count > 0; count--) {
            cursor_read(&frames, &item, sizeof(item));
            if (add_frame(&merge, &item) < 0)
                return -ENOMEM;
        }
    } while (after.place == PLACE_GIL || after.place == PLACE_ANCHOR);

    /* After a walk that was cut short, the outer native frames would hide that some are missing. */
    mixed->stack.complete = native->complete && after.place == PLACE_END;
    if (after.place == PLACE_END && add_native(&merge, native->frames.count, true) < 0)
        return -ENOMEM;
    return mixed->named.count > 0;
}

#include "daemon/helper/history/runtime.h"

#include <stdio.h>

#include "common/io.h"

#define ONLY_NATIVE RUNTIME_NOTE_START "%s, as "

static void stop(ProcessRuntime *runtime) {
    if (runtime->running)
        closep(&runtime->memory_fd);
    runtime_free(TAKE_PTR(runtime->running));
}

void process_runtime_clear(ProcessRuntime *runtime) {
    stop(runtime);
    mixed_stack_clear(&runtime->mixed);
    HASH_FREE(runtime->frames);
}

bool process_runtime_find(ProcessRuntime *runtime, const ProcessCode *code) {
    RuntimePlace place;
    const RuntimeBinary *binary = process_code_find_runtime(code, &place);

    if (!binary && runtime->is_outdated)
        stop(runtime);
    if (!binary || (!runtime->is_outdated && !runtime->has_failed && runtime->binary.type &&
                    memcmp(&place, &runtime->place, sizeof(place)) == 0))
        return runtime->is_awaited;

    runtime->binary = *binary;
    runtime->place = place;
    runtime->is_outdated = false;
    return runtime->is_awaited = true;
}

static bool read_excerpt(Bytes excerpts, uint64_t address, void *ret, size_t size) {
    Cursor list = cursor_over(excerpts);

    for (Bytes record; (record = hook_records_next(&list)).size >= sizeof(HookExcerpt);) {
        Cursor cursor = cursor_over(record);
        HookExcerpt excerpt;

        cursor_read(&cursor, &excerpt, sizeof(excerpt));
        uint64_t skipped = address - excerpt.address, held = MIN(excerpt.size, cursor.left);
        if (skipped < held && size <= held - skipped) {
            memcpy(ret, cursor.at + skipped, size);
            return true;
        }
    }
    return false;
}

static bool read_memory(void *context, uint64_t address, void *ret, size_t size) {
    const ProcessRuntime *runtime = context;

    return read_excerpt(runtime->excerpts, address, ret, size) ||
           read_exactly_at(runtime->memory_fd, address, ret, size);
}

/* Returns what completes the note, or NULL if it runs. */
static const char *try_start(ProcessRuntime *runtime, const RuntimeStart *request,
                             const HistorySettings *settings) {
    const RuntimeType *type = runtime->binary.type;

    if (!settings->hooked)
        return "its functions need the shared hooks: see ptctl doctor";
    if (request->is_forbidden)
        return "its memory may not be read: see ptctl doctor";
    if (type->begin_stack && settings->flags & HISTORY_FRAME_POINTERS)
        return "its functions need a copy of each stack: attach without --stacks fp";

    int r = runtime->memory_fd < 0
                ? -EBADF
                : type->start(&runtime->binary, runtime->place,
                              (MemoryReader){read_memory, runtime}, &runtime->running);
    runtime->has_failed = r < 0;
    if (r == -EAGAIN)
        return "it was just starting, or this build lacks the usual tables: attach again, or use "
               "a perf map";
    return r < 0 ? "it had ended, or its memory could not be read" : NULL;
}

RuntimeHook process_runtime_start(ProcessRuntime *runtime, const RuntimeStart *request,
                                  const HistorySettings *settings, int memory_fd) {
    const RuntimeBinary *binary = &runtime->binary;
    RuntimeNote *note = &runtime->note;
    const char *failure;

    stop(runtime);
    runtime->is_awaited = runtime->has_failed = false;
    runtime->memory_fd = memory_fd;
    *note = (RuntimeNote){0};
    if (binary->advice)
        snprintf(note->text, sizeof(note->text), ONLY_NATIVE "that version is not known: %s",
                 binary->name, binary->advice);
    else if (binary->type && (failure = try_start(runtime, request, settings)))
        snprintf(note->text, sizeof(note->text), ONLY_NATIVE "%s", binary->name, failure);
    if (runtime->running)
        return runtime->running->hook;

    closep(&runtime->memory_fd);
    return (RuntimeHook){0};
}

GeneratedCode process_runtime_begin_stack(ProcessRuntime *runtime, const RuntimeCopy *copy,
                                          uint64_t time_ns) {
    Runtime *running = runtime->running;

    if (!process_runtime_generates_code(runtime))
        return (GeneratedCode){0};
    return running->type->begin_stack(running, buffer_bytes(&copy->items), time_ns);
}

static KnownFrame *find_frame(const ProcessRuntime *runtime, uint64_t word) {
    return is_runtime_frame(word) ? HASH_GET(runtime->frames, frame.word, &word) : NULL;
}

const RuntimeFrame *process_runtime_frame(const ProcessRuntime *runtime, uint64_t word) {
    const KnownFrame *known = find_frame(runtime, word);

    return known ? &known->frame : NULL;
}

static bool remember(ProcessRuntime *runtime, Chains *chains, const NamedFrame *named) {
    if (find_frame(runtime, named->word))
        return true;

    RuntimeFrame frame = {named->word, chains_add_text(chains, named->function),
                          chains_add_text(chains, named->file), named->first_line, named->line};
    KnownFrame *known = frame.function ? HASH_NEW(runtime->frames, frame.word, &frame.word) : NULL;
    if (known)
        known->frame = frame;
    return known;
}

const Backtrace *process_runtime_interleave(ProcessRuntime *runtime, Chains *chains,
                                            const RuntimeCopy *copy, const Backtrace *native,
                                            bool keeps_innermost) {
    Runtime *running = runtime->running;

    if (!running || (copy->items.count == 0 && !process_runtime_generates_code(runtime)))
        return native;

    runtime->excerpts = buffer_bytes(&copy->excerpts);
    int r = running->type->interleave(running, buffer_bytes(&copy->items), native, keeps_innermost,
                                      &runtime->mixed);
    runtime->excerpts = (Bytes){0};
    if (r <= 0)
        return native;

    ARRAY_FOREACH(named, &runtime->mixed.named)
        if (!remember(runtime, chains, named))
            return native;
    return &runtime->mixed.stack;
}

void process_runtime_sweep(ProcessRuntime *runtime, const Chains *chains, uint8_t *marks) {
    KnownFrame *known, *next;

    for (size_t i = 0; runtime->frames && i < chains->nodes.count; i++)
        if (marks[i + 1] && (known = find_frame(runtime, chains->nodes.items[i].word)))
            known->is_used = true;

    HASH_ITER(hh, runtime->frames, known, next) {
        if (TAKE(known->is_used, false)) {
            chains_mark(chains, known->frame.function, marks);
            chains_mark(chains, known->frame.file, marks);
        } else {
            // NOLINTNEXTLINE(clang-analyzer-*): it cannot follow uthash
            HASH_DEL(runtime->frames, known);
            free(known);
        }
    }
}

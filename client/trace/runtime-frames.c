#include "client/trace/runtime-frames.h"

#include <inttypes.h>

#include "common/hash.h"
#include "common/text.h"

/* A function has one symbol for all its lines, and in all processes. */
struct RuntimeFunction {
    char key[32]; /* From the checksum of its name, file and first line. */
    const Symbol *symbol;
    UT_hash_handle hh;
};

void runtime_functions_free(RuntimeFunction *functions) {
    HASH_FREE(functions);
}

/* NULL without memory. */
static const Symbol *symbol_of(Trace *trace, const ChainLinks *links, const RuntimeFrame *frame) {
    _cleanup_free_ char *name = chain_text(links, frame->function);
    _cleanup_free_ char *file = chain_text(links, frame->file);
    _cleanup_free_ char *identity =
        name && file
            ? text_format("%" PRIu32 " %zu %s%s", frame->first_line, strlen(name), name, file)
            : NULL;
    if (!identity)
        return NULL;

    Checksum checksum = checksum_of((Bytes){(const uint8_t *)identity, strlen(identity)});
    RuntimeFunction *function = HASH_GET(trace->runtime_functions, key, checksum.text);
    if (function)
        return function->symbol;

    Symbol model = {.kind = SYMBOL_FUNCTION,
                    .name = name,
                    .declared = {*file ? trace_keep_text(trace, file) : NULL, frame->first_line}};
    if (!(function = calloc(1, sizeof(*function))))
        return NULL;

    memcpy(function->key, checksum.text, sizeof(function->key));
    function->symbol = symbol_pool_copy(trace->symbols, &model);
    HASH_ADD(hh, trace->runtime_functions, key, sizeof(function->key), function);
    if (HASH_WAS_ADDED(function))
        return function->symbol;
    free(function);
    return NULL;
}

int runtime_frames_read(Trace *trace, TraceProcess *process) {
    ARRAY_FOREACH(frame, &process->history.frames) {
        NamedWord named = {frame->word, symbol_of(trace, &process->history.links, frame),
                           frame->line};

        if (!named.symbol || ARRAY_PUSH(&process->named_words, named) < 0)
            return -ENOMEM;
    }
    array_clear(&process->history.frames);
    return 0;
}

const NamedWord *runtime_frames_find(const TraceProcess *process, uint64_t word) {
    size_t count = ARRAY_COUNT_UP_TO(&process->named_words, word, word);

    return count > 0 && process->named_words.items[count - 1].word == word
               ? &process->named_words.items[count - 1]
               : NULL;
}

SourceLine process_frame_line(const TraceProcess *process, uint64_t word, uint64_t time_ns) {
    if (!is_runtime_frame(word))
        return address_space_line(process->space, word, time_ns);

    const NamedWord *named = runtime_frames_find(process, word);
    return named && named->line ? (SourceLine){named->symbol->declared.file, named->line}
                                : (SourceLine){0};
}

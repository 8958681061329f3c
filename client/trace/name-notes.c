#include "client/trace/name-notes.h"

#include "client/trace/history-names.h"
#include "common/text.h"

/* A file gets the first of these that applies. Each follows its path. */
static const struct {
    Shortfall shortfall;
    const char *text;
} file_notes[] = {
    {LACKS_GO_TABLE, "has a Go function table of a version that ptctl cannot read, so only its "
                     "symbols and DWARF name it; build it with Go 1.18 or later and do not strip "
                     "it, or update pttrace"},
    {LACKS_UNWIND_TABLES, "has no unwind tables for some code, whose callers may be missing; build "
                          "it with -fasynchronous-unwind-tables, or leave its .debug_frame in it"},
    {LACKS_SYMBOLS, "is stripped, so some functions have no names; install its debug package, or "
                    "give --symfs or $DEBUGINFOD_URLS"},
    {LACKS_DWARF, "has no debug information, so no lines or inlined calls; build it with -g, or "
                  "give --symfs or $DEBUGINFOD_URLS"},
    {LACKS_SHARED_DWARF, "lacks the debug file that dwz shared, so no inlined calls; put the one "
                         "that its .gnu_debugaltlink names in place, or below --symfs"},
    {LACKS_SPLIT_DWARF, "lacks a readable .dwo file, so some inlined calls are missing; put those "
                        "back where the compiler wrote them, not compressed with zstd"},
};

/* Runtimes whose generated code has names only on request, by a file that they map. */
typedef struct RuntimeAdvice {
    const char *file;
    const char *text;
    const char *recorders_note; /* How that begins, if the recorder reads this runtime itself. */
} RuntimeAdvice;

static const RuntimeAdvice runtime_notes[] = {
#define NODE_NOTE                                                           \
    "JavaScript functions have no names without a perf map; run node with " \
    "--perf-basic-prof --interpreted-frames-native-stack"
    {"node", NODE_NOTE},
    {"libnode.so", NODE_NOTE},
    {"libjvm.so",
     "Java methods have no names without a perf map; run java with "
     "-XX:+PreserveFramePointer, and 'jcmd PID Compiler.perfmap' before the snapshot",
     RUNTIME_NOTE_START "HotSpot"},
};

static bool is_distributed(const char *path) {
    return (skip_prefix(path, "/usr/") && !skip_prefix(path, "/usr/local/")) ||
           skip_prefix(path, "/lib") || skip_prefix(path, "/bin/") || skip_prefix(path, "/sbin/");
}

/*
 * A distribution strips everything. To say so of each library in each report would be noise, and so
 * it would of a program that merely runs the user's JavaScript or Java.
 */
static unsigned worth_telling(const Image *image, const char *path, bool runs_scripts) {
    if (*path != '/')
        return 0;
    if (is_distributed(path))
        return LACKS_GO_TABLE | (image_is_program(image) && !runs_scripts ? LACKS_SYMBOLS : 0);
    return ~0U;
}

/* Wherever a JDK is installed, its own libraries are not the user's to build. */
static bool is_in_jdk(const Trace *trace, const char *path) {
    ARRAY_FOREACH(process, &trace->processes)
        ARRAY_FOREACH(mapping, &process->manifest->mappings) {
            const char *jvm = strstr(mapping->path, "/lib/server/libjvm.so");
            size_t home_length = jvm ? (size_t)(jvm - mapping->path) : 0;

            if (jvm && strncmp(path, mapping->path, home_length + 1) == 0)
                return true;
        }
    return false;
}

static void note_file(const Trace *trace, Image *image, bool runs_scripts, Strings *notes) {
    const char *path;
    unsigned shortfalls = image_shortfalls(image, &path);

    if (shortfalls & LACKS_SUPPORT)
        strings_add(notes, "32-bit code has no names or callers; only x86-64 is supported");

    shortfalls &= worth_telling(image, path, runs_scripts);
    if (shortfalls && runs_scripts && is_in_jdk(trace, path))
        return;
    for (size_t i = 0; i < ELEMENTSOF(file_notes); i++)
        if (shortfalls & file_notes[i].shortfall) {
            strings_add(notes, "%s %s", path, file_notes[i].text);
            return;
        }
}

/* NULL unless the file is that of such a runtime. */
static const RuntimeAdvice *runtime_note(const char *path) {
    for (size_t i = 0; i < ELEMENTSOF(runtime_notes); i++) {
        const char *rest = skip_prefix(path_basename(path), runtime_notes[i].file);

        if (rest &&
            (!*rest || *rest == ' ' || (*rest == '.' && strchr(runtime_notes[i].file, '.'))))
            return &runtime_notes[i];
    }
    return NULL;
}

/* Not if the recorder has named the runtime's functions, or has said why it could not. */
static bool needs_advice(const TraceProcess *process, const RuntimeAdvice *advice) {
    if (advice->recorders_note &&
        (process->named_words.count > 0 ||
         ARRAY_FIND(note, &process->manifest->notes, skip_prefix(*note, advice->recorders_note))))
        return false;
    return process->space && !address_space_has_perf_map(process->space);
}

static bool switches_go_stack(const Trace *trace, uint32_t chain) {
    AddressSpace *space = history_chain_owner(trace, chain)->space;
    uint64_t address = trace->links.items[chain - 1].word;
    const Region *region = space ? address_space_find(space, address, UINT64_MAX) : NULL;

    return region && region->image &&
           image_go_frame(region->image, region->offset + (address - region->start)).kind ==
               GO_FRAME_SWITCHING;
}

/* Only the stack that a thread is on gets copied, and the goroutine's is another. */
static void note_go_system_stack(const Trace *trace, Strings *notes) {
    const ChainLink *links = trace->links.items;

    for (uint32_t chain = 1; chain <= trace->links.count; chain++) {
        uint32_t parent = links[chain - 1].parent;

        if (parent && links[parent - 1].word == FRAMES_CUT_OFF && switches_go_stack(trace, chain)) {
            strings_add(notes, "some stacks in cgo or on Go's system stack lack their Go callers; "
                               "record with --stacks fp, and build C with -fno-omit-frame-pointer");
            return;
        }
    }
}

void name_notes_list(const Trace *trace, Strings *notes) {
    bool runs_scripts = false;

    note_go_system_stack(trace, notes);
    ARRAY_FOREACH(process, &trace->processes)
        ARRAY_FOREACH(mapping, &process->manifest->mappings) {
            const RuntimeAdvice *advice = runtime_note(mapping->path);

            runs_scripts |= advice != NULL;
            if (advice && needs_advice(process, advice))
                strings_add(notes, "%s", advice->text);
        }

    /* Another tool's trace goes by this machine's files, which need not be those that ran. */
    ARRAY_FOREACH(saved, &trace->saved_images)
        note_file(trace, saved->image, runs_scripts, notes);
}

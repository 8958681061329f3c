/* Where goroutines are parked now, read from the process's memory without stopping it. */
#include <stdio.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/runtimes/goroutines.h"
#include "daemon/helper/history/process.h"

/* A listing holds up all of the worker's sessions, and must end long before its timeout. */
#define MAX_LISTING_NS (500 * NS_PER_MS)

/* These bound the memory that stays in use. */
enum { MAX_GROUPS = 1000, MAX_FRAMES = 128, MAX_LOOKS = 2048 };

typedef struct Reading {
    ProcessHistory *process;
    RuntimeView view;
    Goroutine goroutine;
} Reading;

static void reading_clear(Reading *reading) {
    goroutine_clear(&reading->goroutine);
}

/* A hash table of the goroutines with one reason and stack. */
typedef struct Group {
    uint64_t hash;
    size_t index; /* Among the process's `goroutines`. */
    UT_hash_handle hh;
} Group;

static bool read_memory(void *context, uint64_t address, void *ret, size_t size) {
    return read_exactly_at(*(const int *)context, address, ret, size);
}

static const GoroutineReader *reader_of(const RuntimeView *view) {
    return view->binary->type->goroutines;
}

static void note_not_listed(ProcessHistory *process, const RuntimeView *view, const char *cause) {
    snprintf(process->goroutine_note.text, sizeof(process->goroutine_note.text),
             "the parked goroutines of %s are not shown, as %s", view->binary->name, cause);
}

/*
 * The first binary that the process still has. That is the program, as a plugin's own copy of the
 * runtime is not used. Without the memory, the last one has to do: an exec leaves earlier ones.
 */
static bool find_runtime(const ProcessCode *code, bool has_memory, RuntimeView *view) {
    bool found = false;

    ARRAY_FOREACH(mapping, &code->known) {
        RuntimePlace place;
        const RuntimeBinary *binary = process_code_runtime_in(code, mapping, &place);
        if (!binary || !binary->type->goroutines || process_code_is_replaced(code, mapping))
            continue;

        view->binary = binary;
        view->bias = place.bias;
        found = !has_memory;
        if (has_memory && reader_of(view)->is_loaded(view))
            return true;
    }
    return found;
}

/* Returns as the reader does. A parked goroutine's stack is left in the process's `backtrace`. */
static int read_stack(Reading *reading, uint64_t address) {
    Backtrace *stack = &reading->process->backtrace;

    int r = reader_of(&reading->view)->read(&reading->view, address, &reading->goroutine);
    if (r <= 0)
        return r;

    Sample sample = {clock_ns(RECORDING_CLOCK), .machine = reading->goroutine.machine};
    if (process_code_unwind(&reading->process->code, &sample, stack) < 0)
        return -ENOMEM;
    if (stack->frames.count < 2)
        return -EBADMSG;
    if (stack->frames.count > MAX_FRAMES) {
        stack->frames.count = MAX_FRAMES;
        stack->complete = false;
    }
    return 1;
}

/* Gives it the reason and the stack that were read last. */
static int add_parked(Reading *reading, GoroutineSighting sighting) {
    ProcessHistory *process = reading->process;
    ParkReason reason =
        reader_of(&reading->view)->name_reason(&reading->view, reading->goroutine.reason);

    sighting.reason = *reason.text ? chains_add_text(&process->chains, reason.text) : 0;
    sighting.stack = process_intern_stack(process, &process->backtrace);
    return sighting.stack ? ARRAY_PUSH(&process->goroutines, sighting) : -ENOMEM;
}

static uint64_t hash_of_last(const Reading *reading) {
    uint64_t hash = reading->goroutine.reason;

    ARRAY_FOREACH(frame, &reading->process->backtrace.frames) {
        hash = (hash * UINT64_C(0x9e3779b97f4a7c15)) ^ frame->address;
        hash ^= hash >> 29;
    }
    return hash;
}

static int add_to_group(Reading *reading, Group **groups, const GoroutineSighting *model) {
    GoroutineSightings *sightings = &reading->process->goroutines;
    uint64_t hash = hash_of_last(reading);
    Group *group = HASH_GET(*groups, hash, &hash);

    if (!group) {
        if (HASH_COUNT(*groups) == MAX_GROUPS || add_parked(reading, *model) < 0)
            return -ENOMEM;
        if (!(group = HASH_NEW(*groups, hash, &hash))) {
            sightings->count--;
            return -ENOMEM;
        }
        group->index = sightings->count - 1;
    }
    sightings->items[group->index].count++;
    return 0;
}

/* Keeps only the latest `keep` of this kind. */
static void forget(GoroutineSightings *sightings, SightingKind kind, size_t keep) {
    size_t count = 0, kept = 0;

    ARRAY_FOREACH(sighting, sightings)
        count += sighting->kind == kind;
    ARRAY_FOREACH(sighting, sightings)
        if (sighting->kind != kind || count-- <= keep)
            sightings->items[kept++] = *sighting;
    sightings->count = kept;
}

static void list_all(Reading *reading, SightingKind kind) {
    _cleanup_(goroutine_list_clear) GoroutineList list = {0};
    GoroutineSighting model = {kind, clock_ns(RECORDING_CLOCK)}, unread = model;
    Group *groups = NULL;

    if (reader_of(&reading->view)->list(&reading->view, &list) < 0) {
        note_not_listed(reading->process, &reading->view, "its list of them could not be read");
        return;
    }

    unread.count = list.left_out;
    ARRAY_FOREACH(address, &list.addresses) {
        bool is_late = clock_ns(RECORDING_CLOCK) > model.time_ns + MAX_LISTING_NS;
        int r = is_late ? -ETIME : read_stack(reading, *address);

        unread.count += (r > 0 ? add_to_group(reading, &groups, &model) : r) < 0;
    }
    HASH_FREE(groups);
    if (unread.count > 0)
        (void)ARRAY_PUSH(&reading->process->goroutines, unread);
}

static void look_at_call(Reading *reading, uint64_t address) {
    int r = read_stack(reading, address);
    GoroutineSighting sighting = {SIGHTING_OF_CALL, clock_ns(RECORDING_CLOCK), address, 1};

    if (r > 0)
        add_parked(reading, sighting);
    else if (r == 0)
        (void)ARRAY_PUSH(&reading->process->goroutines, sighting);
}

void process_look_at_goroutines(ProcessHistory *process, const GoroutineLook *look, int memory_fd) {
    _cleanup_(reading_clear) Reading reading = {process, {.memory = {read_memory, &memory_fd}}};
    const RuntimeView *view = &reading.view;

    process->goroutine_note = (RuntimeNote){0};
    if (look->listing != SIGHTING_OF_CALL)
        forget(&process->goroutines, look->listing, 0);
    if (!find_runtime(&process->code, memory_fd >= 0, &reading.view))
        return;

    if (view->binary->advice) {
        note_not_listed(process, view, view->binary->advice);
    } else if (look->is_forbidden && memory_fd < 0) {
        note_not_listed(process, view, "its memory may not be read: see ptctl doctor");
    } else if (memory_fd >= 0) {
        for (size_t i = 0; i < ELEMENTSOF(look->calls) && look->calls[i]; i++)
            look_at_call(&reading, look->calls[i]);
        forget(&process->goroutines, SIGHTING_OF_CALL, MAX_LOOKS);
        if (look->listing != SIGHTING_OF_CALL)
            list_all(&reading, look->listing);
    }
}

/*
 * A hot loop in an inlined method often has one PcDesc: that of the poll for a safepoint on its way
 * round. An instruction is surely in that loop if every way from the poll back to the poll passes
 * it. That some way does is not enough: an outer loop need have no poll, and then all of its code
 * lies on a way round through the poll of an inner one.
 */
#include <Zydis/Zydis.h>

#include "common/runtimes/hotspot/internal.h"

enum { WINDOW_BYTES = 8192, MAX_STEPS = 512, MAX_BRANCHES = 64 };

/* The code around the instruction. Places in it are offsets. */
typedef struct Window {
    ZydisDecoder decoder;
    uint64_t start;
    size_t size;
    uint8_t code[WINDOW_BYTES];
} Window;

typedef struct Search {
    bool is_reached[WINDOW_BYTES];
    size_t branches[MAX_BRANCHES], branch_count; /* Still to be followed. */
    size_t steps;
    Polls polls;
} Search;

/* test [register], eax */
static bool is_poll(const ZydisDecodedInstruction *instruction) {
    return instruction->mnemonic == ZYDIS_MNEMONIC_TEST && instruction->opcode == 0x85 &&
           instruction->raw.modrm.mod != 3 && instruction->raw.modrm.reg == 0 &&
           instruction->raw.disp.value == 0;
}

/* Goes straight on from `at`, up to a poll or to whatever leaves this code. */
static void follow(const Window *window, size_t at, bool passes_poll, Search *search) {
    ZydisDecodedInstruction instruction;

    while (at < window->size && !search->is_reached[at] && search->steps++ < MAX_STEPS &&
           ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&window->decoder, NULL, window->code + at,
                                                      window->size - at, &instruction))) {
        ZydisInstructionCategory category = instruction.meta.category;
        size_t next = at + instruction.length;
        size_t target = next + (size_t)instruction.raw.imm[0].value.s;

        /* The poll at which a search begins is reached only by coming round to it. */
        search->is_reached[at] = !TAKE(passes_poll, false);
        if (search->is_reached[at] && is_poll(&instruction)) {
            if (search->polls.count < MAX_POLLS)
                search->polls.items[search->polls.count++] = window->start + at;
            return;
        }
        if (category == ZYDIS_CATEGORY_CALL || category == ZYDIS_CATEGORY_RET ||
            instruction.mnemonic == ZYDIS_MNEMONIC_HLT ||
            (category == ZYDIS_CATEGORY_UNCOND_BR && !instruction.raw.imm[0].is_relative))
            return;
        if (category == ZYDIS_CATEGORY_COND_BR && search->branch_count < MAX_BRANCHES)
            search->branches[search->branch_count++] = target;
        at = category == ZYDIS_CATEGORY_UNCOND_BR ? target : next;
    }
}

static void search_from(const Window *window, uint64_t address, bool passes_poll, Search *search) {
    follow(window, address - window->start, passes_poll, search);
    while (search->branch_count > 0)
        follow(window, search->branches[--search->branch_count], false, search);
}

static bool is_on_every_round(const Window *window, uint64_t poll, uint64_t pc) {
    Search search = {0};

    search_from(window, poll, true, &search);
    if (!search.is_reached[pc - window->start])
        return false;

    /* A search goes no further from a place that it has reached, so this one must avoid `pc`. */
    search = (Search){0};
    search.is_reached[pc - window->start] = true;
    search_from(window, poll, true, &search);
    return !search.is_reached[poll - window->start];
}

Polls hotspot_find_loops(const Hotspot *jvm, const Blob *blob, uint64_t pc) {
    Window window = {.start = pc - MIN(pc - blob->code, WINDOW_BYTES / 2)};
    Polls loops = {0};
    Search search = {0};

    window.size = MIN(blob->code_end - window.start, WINDOW_BYTES);
    if (!hotspot_read(jvm, window.start, window.code, window.size))
        return loops;

    ZydisDecoderInit(&window.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    search_from(&window, pc, false, &search);
    for (size_t i = 0; i < search.polls.count; i++)
        if (is_on_every_round(&window, search.polls.items[i], pc))
            loops.items[loops.count++] = search.polls.items[i];
    return loops;
}

#include "common/symbols/function-table.h"

#include "common/symbols/eh-frame.h"
#include "common/symbols/elf-symbols.h"
#include "common/symbols/plt.h"
#include "common/text.h"

static uint64_t end_of(const Function *function) {
    return function->start + MIN(function->size, UINT64_MAX - function->start);
}

/* mold has symbols for its PLT, which would hide that those are stubs. */
static bool labels_plt(const char *name) {
    const char *suffix = strrchr(name, '$');

    return suffix && (streq(suffix, "$plt") || streq(suffix, "$pltgot"));
}

static int add_symbol(const ElfFunction *symbol, void *context) {
    if (labels_plt(symbol->name))
        return 0;
    return ARRAY_PUSH((Functions *)context, (Function){
                                                .start = symbol->address,
                                                .size = symbol->size,
                                                .name = symbol->name,
                                                .kind = SYMBOL_FUNCTION,
                                                .binding = symbol->binding,
                                                .indirect = symbol->indirect,
                                            });
}

static int add_go_functions(const GoTable *go, Functions *functions) {
    GoFunction each;

    for (uint32_t i = 0; i < go->count; i++)
        if (go_table_function(go, i, &each) &&
            ARRAY_PUSH(functions, (Function){each.start, each.end - each.start, each.name,
                                             SYMBOL_FUNCTION, .from_go_table = true}) < 0)
            return -ENOMEM;
    return 0;
}

/* Marks where code sections begin and end, so that no hole and no unsized symbol spans two. */
static int add_section_bounds(Elf *elf, Functions *functions) {
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;

        if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_EXECINSTR))
            continue;

        Function first = {.start = header.sh_addr, .kind = SYMBOL_UNNAMED};
        Function past = {.start = header.sh_addr + header.sh_size, .kind = SYMBOL_UNNAMED};
        if (ARRAY_PUSH(functions, first) < 0 || ARRAY_PUSH(functions, past) < 0)
            return -ENOMEM;
    }
    return ARRAY_PUSH(functions, (Function){.start = 0, .kind = SYMBOL_UNNAMED});
}

/* Of several aliases, the one that a programmer would have written comes first. */
static int compare_aliases(const Function *a, const Function *b) {
    return COMPARE(a->binding == STB_LOCAL, b->binding == STB_LOCAL)
               ?: COMPARE(strspn(a->name, "_"), strspn(b->name, "_"))
               ?: COMPARE(strlen(a->name), strlen(b->name))
               ?: COMPARE(a->binding == STB_WEAK, b->binding == STB_WEAK)
                                               ?: strcmp(a->name, b->name);
}

static int compare_claims(const Function *a, const Function *b) {
    if (a->kind != b->kind)
        return COMPARE(a->kind, b->kind);
    if (a->from_go_table != b->from_go_table)
        return COMPARE(a->from_go_table, b->from_go_table);
    if (!a->name || !b->name)
        return COMPARE(!a->name, !b->name);

    /* A symbol without a size may be a mere label, such as the linker's __start_SECTION. */
    return COMPARE(a->size == 0, b->size == 0) ?: compare_aliases(a, b);
}

/* A radix sort: a large program makes 100,000 claims, and qsort() would be most of the work. */
static int sort_by_start(Functions *functions, Functions *spare) {
    enum { DIGIT_BITS = 9, DIGITS = 1 << DIGIT_BITS };
    uint64_t bits = 0;

    if (ARRAY_RESERVE(spare, functions->count) < 0)
        return -ENOMEM;
    spare->count = functions->count;
    ARRAY_FOREACH(function, functions)
        bits |= function->start;

    for (unsigned shift = 0; bits > 0; shift += DIGIT_BITS, bits >>= DIGIT_BITS) {
        size_t places[DIGITS + 1] = {0};

        ARRAY_FOREACH(function, functions)
            places[(function->start >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++)
            places[digit] += places[digit - 1];
        ARRAY_FOREACH(function, functions)
            spare->items[places[(function->start >> shift) % DIGITS]++] = *function;
        *functions = TAKE(*spare, *functions);
    }
    return 0;
}

/* The best of the claims from `*next` on that share a start, with any size that they know. */
static Function take_best_claim(const Functions *functions, size_t *next) {
    const Function *best = &functions->items[*next], *sized = NULL;

    for (; *next < functions->count && functions->items[*next].start == best->start; ++*next) {
        const Function *claim = &functions->items[*next];

        if (claim != best && compare_claims(claim, best) < 0)
            best = claim;
        if (claim->size > 0 && (!sized || compare_claims(claim, sized) < 0))
            sized = claim;
    }

    Function function = *best;
    function.size = sized ? sized->size : 0;
    function.sized = sized;
    return function;
}

/*
 * Keeps the best claim to each start. A label or a second unwind entry inside a named function
 * begins no new one.
 */
static void drop_weaker_claims(Functions *functions) {
    uint64_t named_until = 0;
    size_t kept = 0;

    for (size_t next = 0; next < functions->count;) {
        Function claim = take_best_claim(functions, &next);

        if (claim.start < named_until && !(claim.name && claim.size > 0))
            continue;
        if (claim.name)
            named_until = MAX(named_until, end_of(&claim));
        functions->items[kept++] = claim;
    }
    functions->count = kept;
}

/* Lets functions of unknown size reach the next one, and makes a function of each hole. */
static int fill_holes(Functions *functions, Functions *spare) {
    Functions claims = TAKE(*functions, *spare);
    uint64_t covered_until = 0;

    *spare = claims;
    functions->count = 0;
    if (ARRAY_RESERVE(functions, 2 * claims.count) < 0)
        return -ENOMEM;

    for (size_t i = 0; i < claims.count; i++) {
        Function function = claims.items[i];
        uint64_t next = i + 1 < claims.count ? claims.items[i + 1].start : UINT64_MAX;

        function.size = function.size ?: next - function.start;
        covered_until = MAX(covered_until, end_of(&function));
        functions->items[functions->count++] = function;
        if (covered_until < next)
            functions->items[functions->count++] =
                (Function){covered_until, next - covered_until, .kind = SYMBOL_UNNAMED};
    }
    return 0;
}

/* Where a nested function ends, the one around it goes on in a stretch of its own. */
static int lay_out_stretches(FunctionTable *table) {
    Function *open = NULL;

    ARRAY_FOREACH(function, &table->functions) {
        while (open && end_of(open) <= function->start) {
            uint64_t at = end_of(open);

            while (open && end_of(open) <= at)
                open = open->outer;
            if (open && at < function->start &&
                ARRAY_PUSH(&table->stretches, (Stretch){at, open}) < 0)
                return -ENOMEM;
        }

        function->outer = open;
        open = function;
        if (ARRAY_PUSH(&table->stretches, (Stretch){function->start, function}) < 0)
            return -ENOMEM;
    }
    return 0;
}

int function_table_init(FunctionTable *table, Elf *elf, Elf *stripped, const GoTable *go) {
    Functions *functions = &table->functions;
    _cleanup_(array_clear) Functions spare = {0}; /* Fresh pages cost more than the work on them. */

    *table = (FunctionTable){0};
    if (elf_visit_functions(elf, add_symbol, functions) < 0 ||
        (stripped && elf_visit_functions(stripped, add_symbol, functions) < 0) ||
        (go && add_go_functions(go, functions) < 0) || plt_add_stubs(elf, functions) < 0 ||
        eh_frame_add_functions(elf, functions) < 0 || add_section_bounds(elf, functions) < 0 ||
        sort_by_start(functions, &spare) < 0)
        return -ENOMEM;

    drop_weaker_claims(functions);
    return fill_holes(functions, &spare) < 0 ? -ENOMEM : lay_out_stretches(table);
}

void function_table_clear(FunctionTable *table) {
    array_clear(&table->functions);
    array_clear(&table->stretches);
}

FunctionSpan function_table_find(const FunctionTable *table, uint64_t address) {
    /* The first stretch starts at 0, so there always is one. */
    size_t next = ARRAY_COUNT_UP_TO(&table->stretches, start, address);
    const Stretch *stretch = &table->stretches.items[next - 1];

    return (FunctionSpan){stretch->function, stretch->start,
                          next < table->stretches.count ? stretch[1].start : UINT64_MAX};
}

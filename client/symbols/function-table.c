#include "client/symbols/function-table.h"

#include "client/symbols/eh-frame.h"
#include "client/symbols/plt.h"
#include "common/elf-symbols.h"

static uint64_t end_of(const Function *function) {
    return function->start + MIN(function->size, UINT64_MAX - function->start);
}

static int add_symbol(const ElfFunction *symbol, void *context) {
    return ARRAY_PUSH((Functions *)context, (Function){
                                                .start = symbol->address,
                                                .size = symbol->size,
                                                .name = symbol->name,
                                                .kind = SYMBOL_FUNCTION,
                                                .binding = symbol->binding,
                                                .indirect = symbol->indirect,
                                            });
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

static int compare_claims(const void *left, const void *right) {
    const Function *a = left, *b = right;

    if (a->start != b->start)
        return COMPARE(a->start, b->start);
    if (a->kind != b->kind)
        return COMPARE(a->kind, b->kind);
    return a->name && b->name ? compare_aliases(a, b) : COMPARE(!a->name, !b->name);
}

/*
 * Keeps the best claim to each start. A label or a second unwind entry inside a named function
 * begins no new one.
 */
static void drop_weaker_claims(Functions *functions) {
    uint64_t named_until = 0;
    size_t kept = 0;

    ARRAY_FOREACH(claim, functions) {
        Function *last = kept > 0 ? &functions->items[kept - 1] : NULL;

        if (last && last->start == claim->start)
            last->size = last->size ?: claim->size;
        else if (claim->start >= named_until || (claim->name && claim->size > 0))
            *(last = &functions->items[kept++]) = *claim;

        if (last && last->name)
            named_until = MAX(named_until, end_of(last));
    }
    functions->count = kept;
}

/* Lets functions of unknown size reach the next one, and makes a function of each hole. */
static int fill_holes(Functions *functions) {
    uint64_t covered_until = 0;
    size_t count = functions->count;

    for (size_t i = 0; i < count; i++) {
        Function *function = &functions->items[i];
        uint64_t next = i + 1 < count ? function[1].start : UINT64_MAX;

        function->size = function->size ?: next - function->start;
        covered_until = MAX(covered_until, end_of(function));

        Function hole = {covered_until, next - covered_until, .kind = SYMBOL_UNNAMED};
        if (covered_until < next && ARRAY_PUSH(functions, hole) < 0)
            return -ENOMEM;
    }
    ARRAY_SORT(functions, compare_claims);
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

int function_table_init(FunctionTable *table, Elf *elf, Elf *stripped) {
    Functions *functions = &table->functions;

    *table = (FunctionTable){0};
    if (elf_visit_functions(elf, add_symbol, functions) < 0 ||
        (stripped && elf_visit_functions(stripped, add_symbol, functions) < 0) ||
        plt_add_stubs(elf, functions) < 0 || eh_frame_add_functions(elf, functions) < 0 ||
        add_section_bounds(elf, functions) < 0)
        return -ENOMEM;

    ARRAY_SORT(functions, compare_claims);
    drop_weaker_claims(functions);
    return fill_holes(functions) < 0 ? -ENOMEM : lay_out_stretches(table);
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

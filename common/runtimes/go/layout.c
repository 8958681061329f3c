/* Finds the runtime's variables and the fields of a goroutine in a binary's DWARF. */
#include <dwarf.h>

#include "common/runtimes/go/go.h"
#include "common/symbols/dwarf-open.h"
#include "common/symbols/elf-symbols.h"
#include "common/text.h"

enum { MAX_TYPEDEFS = 8, STRING_BYTES = 16 };

#define UNKNOWN UINT64_MAX

static uint64_t number_of(Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word number;

    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? number : UNKNOWN;
}

/* Replaces a variable or a field by its type. */
static bool go_to_type(Dwarf_Die *die) {
    Dwarf_Attribute attribute;

    for (int i = 0; i < MAX_TYPEDEFS; i++) {
        if (!dwarf_formref_die(dwarf_attr(die, DW_AT_type, &attribute), die))
            return false;
        if (dwarf_tag(die) != DW_TAG_typedef)
            return true;
    }
    return false;
}

/* Go writes a location as a plain block, which dwarf_getlocation() refuses from DWARF 4 on. */
static uint64_t address_of(Dwarf_Die *variable) {
    Dwarf_Attribute attribute;
    Dwarf_Block block;

    if (dwarf_formblock(dwarf_attr(variable, DW_AT_location, &attribute), &block) != 0)
        return UNKNOWN;

    Cursor steps = cursor_over((Bytes){block.data, block.length});
    return steps.left == 1 + sizeof(uint64_t) && cursor_u8(&steps) == DW_OP_addr
               ? cursor_u64(&steps)
               : UNKNOWN;
}

/* Replaces a structure by the type of this field, and returns the field's offset. */
static uint64_t go_to_field(Dwarf_Die *die, const char *name) {
    for (int r = dwarf_child(die, die); r == 0; r = dwarf_siblingof(die, die))
        if (streq(dwarf_diename(die) ?: "", name)) {
            uint64_t offset = number_of(die, DW_AT_data_member_location);

            return offset < GO_MAX_GOROUTINE_BYTES && go_to_type(die) ? offset : UNKNOWN;
        }
    return UNKNOWN;
}

static void read_fields(const Dwarf_Die *goroutine, uint64_t *layout) {
    static const struct {
        unsigned word;
        uint64_t size;
        const char *name, *inner_name;
    } fields[] = {
        {GO_STACK_LOW, 8, "stack", "lo"}, {GO_STACK_HIGH, 8, "stack", "hi"},
        {GO_SAVED_SP, 8, "sched", "sp"},  {GO_SAVED_IP, 8, "sched", "pc"},
        {GO_SAVED_BP, 8, "sched", "bp"},  {GO_ID, 8, "goid"},
        {GO_STATUS, 4, "atomicstatus"},   {GO_REASON, 1, "waitreason"},
        {GO_RUNS, 1, "trackingSeq"},
    };

    for (size_t i = 0; i < ELEMENTSOF(fields); i++) {
        Dwarf_Die die = *goroutine;
        uint64_t outer = go_to_field(&die, fields[i].name);
        uint64_t inner =
            outer != UNKNOWN && fields[i].inner_name ? go_to_field(&die, fields[i].inner_name) : 0;

        if (outer != UNKNOWN && inner != UNKNOWN &&
            outer + inner + sizeof(uint64_t) <= GO_MAX_GOROUTINE_BYTES &&
            number_of(&die, DW_AT_byte_size) == fields[i].size)
            layout[fields[i].word] = outer + inner;
    }
}

static void read_entry(Dwarf_Die die, uint64_t *layout) {
    const char *name = skip_prefix(dwarf_diename(&die) ?: "", "runtime.") ?: "";

    if (streq(name, "g") && dwarf_tag(&die) == DW_TAG_structure_type) {
        read_fields(&die, layout);
    } else if (streq(name, "_Gwaiting")) {
        layout[GO_STATUS_WAITING] = number_of(&die, DW_AT_const_value);
    } else if (streq(name, "allgptr")) {
        layout[GO_LIST] = address_of(&die);
    } else if (streq(name, "allglen")) {
        layout[GO_LIST_LENGTH] = address_of(&die);
    } else if (streq(name, "waitReasonStrings")) {
        layout[GO_REASONS] = address_of(&die);

        uint64_t size = go_to_type(&die) ? number_of(&die, DW_AT_byte_size) : UNKNOWN;
        layout[GO_REASON_COUNT] = size == UNKNOWN ? UNKNOWN : size / STRING_BYTES;
    }
}

/* The runtime has several units. The last one also holds all of the program's types. */
static void read_units(Dwarf *dwarf, uint64_t *layout) {
    Dwarf_Die die;

    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;)
        if (die.addr && streq(dwarf_diename(&die) ?: "", "runtime"))
            for (int r = dwarf_child(&die, &die); r == 0; r = dwarf_siblingof(&die, &die))
                read_entry(die, layout);
}

/* The DWARF is large, and is let go of again. */
void go_read_layout(int fd, RuntimeBinary *binary) {
    _cleanup_(elf_endp) Elf *elf = NULL;
    Error ignored;

    if (binary->advice)
        return;
    for (size_t i = 0; i < GO_LAYOUT_WORDS; i++)
        binary->layout[i] = UNKNOWN;

    if (elf_open_x86_64(fd, &elf, &ignored) >= 0) {
        _cleanup_(dwarf_close) OpenDwarf open = dwarf_open(elf);

        dwarf_open_units(&open);
        if (open.dwarf)
            read_units(open.dwarf, binary->layout);
    }
    for (size_t i = 0; i < GO_LAYOUT_WORDS; i++)
        if (binary->layout[i] == UNKNOWN)
            binary->advice = "it lacks the runtime's DWARF: build it without -ldflags=-s or -w, "
                             "and do not strip it";
}

#include "common/symbols/eh-frame.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "common/cursor.h"
#include "common/symbols/section.h"

/* The two halves of a DW_EH_PE_* encoding: how a value is stored, and what it is relative to. */
enum { ENCODING_FORMAT = 0x0f, ENCODING_BASE = 0xf0 };

static uint64_t read_encoded(Cursor *cursor, uint8_t encoding) {
    switch (encoding & ENCODING_FORMAT) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_u64(cursor);
    case DW_EH_PE_udata4:
        return cursor_u32(cursor);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)cursor_u32(cursor);
    default: /* No x86-64 toolchain stores addresses in the other formats. */
        cursor->failed = true;
        return 0;
    }
}

/* How the entries under this CIE store their addresses, or DW_EH_PE_omit if we cannot tell. */
static uint8_t address_encoding(const Dwarf_CIE *cie) {
    Cursor data = cursor_over((Bytes){cie->augmentation_data, cie->augmentation_data_size});

    for (const char *letter = cie->augmentation; *letter; letter++) {
        if (*letter == 'R') {
            uint8_t encoding = cursor_u8(&data);
            return data.failed ? DW_EH_PE_omit : encoding;
        }
        if (*letter == 'P')
            read_encoded(&data, cursor_u8(&data));
        else if (*letter == 'L')
            cursor_skip(&data, 1);
        else if (*letter != 'z' && *letter != 'S')
            return DW_EH_PE_omit;
    }
    return DW_EH_PE_absptr;
}

static int read_entry(Elf_Data *section, Dwarf_Off offset, Dwarf_Off *ret_next,
                      Dwarf_CFI_Entry *ret) {
    static const unsigned char identity[EI_NIDENT] = {
        [EI_CLASS] = ELFCLASS64, [EI_DATA] = ELFDATA2LSB};

    return dwarf_next_cfi(identity, section, true, offset, ret_next, ret);
}

static bool read_bounds(Elf_Data *section, uint64_t section_address, const Dwarf_FDE *fde,
                        Function *ret) {
    Dwarf_CFI_Entry common;
    Dwarf_Off next;

    if (fde->start > fde->end || fde->CIE_pointer >= section->d_size ||
        read_entry(section, fde->CIE_pointer, &next, &common) != 0 || !dwarf_cfi_cie_p(&common))
        return false;

    uint8_t encoding = address_encoding(&common.cie);
    Cursor cursor = cursor_over((Bytes){fde->start, (size_t)(fde->end - fde->start)});
    uint64_t start = read_encoded(&cursor, encoding), size = read_encoded(&cursor, encoding);

    if ((encoding & ENCODING_BASE) == DW_EH_PE_pcrel)
        start += section_address + (uint64_t)(fde->start - (const uint8_t *)section->d_buf);
    else if ((encoding & ENCODING_BASE) != DW_EH_PE_absptr)
        return false;

    *ret = (Function){.start = start, .size = size, .kind = SYMBOL_UNNAMED};
    return !cursor.failed && size > 0;
}

int eh_frame_add_functions(Elf *elf, Functions *functions) {
    GElf_Shdr header;
    Elf_Data *section = section_find(elf, ".eh_frame", &header);
    Dwarf_CFI_Entry entry;
    Function function;

    for (Dwarf_Off at = 0, next; section && read_entry(section, at, &next, &entry) == 0; at = next)
        if (!dwarf_cfi_cie_p(&entry) &&
            read_bounds(section, header.sh_addr, &entry.fde, &function) &&
            ARRAY_PUSH(functions, function) < 0)
            return -ENOMEM;
    return 0;
}

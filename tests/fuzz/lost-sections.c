/* An ELF file, whose sections are restored from its segments and then searched for Go's table. */
#include "common/symbols/lost-sections.h"

#include "common/symbols/elf-symbols.h"
#include "common/symbols/function-table.h"
#include "common/symbols/go-binary.h"
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_(array_clear) Buffer file = {0}, storage = {0};
    _cleanup_(function_table_clear) FunctionTable functions = {0};
    GoTable go;

    if (size < sizeof(Elf64_Ehdr))
        return 0;

    REQUIRE(buffer_append(&file, data, size) >= 0);
    Elf64_Ehdr *header = (Elf64_Ehdr *)file.items;
    header->e_shoff = header->e_shnum = header->e_shstrndx = 0;

    elf_version(EV_CURRENT);
    _cleanup_(elf_endp) Elf *bare = elf_memory((char *)file.items, size);
    _cleanup_(elf_endp) Elf *elf = bare ? lost_sections_restore(bare, &storage) : NULL;
    if (!elf)
        return 0;

    bool is_go = go_binary_find_table(elf, &go) >= 0;
    REQUIRE(function_table_init(&functions, elf, NULL, is_go ? &go : NULL) >= 0);
    ARRAY_FOREACH(function, &functions.functions)
        REQUIRE(!function->name || strlen(function->name) < size);
    return 0;
}

/* Which Go built a binary. The format is that of debug/buildinfo in Go's library. */
#include <stdio.h>

#include "common/runtimes/go/go.h"
#include "common/symbols/elf-symbols.h"
#include "common/symbols/go-binary.h"
#include "common/symbols/section.h"

/* DWARF says where the fields are, but not that they still mean the same. */
enum { OLDEST_MINOR = 18, NEWEST_MINOR = 26 };

enum { FLAGS_OFFSET = 15, HAS_INLINE_VERSION = 2, VERSION_OFFSET = 32 };

/* Of a release such as "go1.19.8", perhaps with a space and more after it. Otherwise 0. */
static uint64_t minor_version(const char *version) {
    const char *number = skip_prefix(version, "go1.");
    char *rest;

    if (!number || *number < '1' || *number > '9')
        return 0;

    uint64_t minor = strtoull(number, &rest, 10);
    return strchr(". -", *rest) ? minor : 0;
}

static void read_version(Bytes info, RuntimeBinary *ret) {
    Cursor cursor = cursor_over(info);
    char version[32] = "";

    cursor_skip(&cursor, VERSION_OFFSET);
    if (info.data[FLAGS_OFFSET] & HAS_INLINE_VERSION) {
        uint8_t length = cursor_u8(&cursor);

        cursor_read(&cursor, version, MIN(length, sizeof(version) - 1));
    }
    ret->version = minor_version(version);
    if (ret->version)
        snprintf(ret->name, sizeof(ret->name), "Go %.*s", (int)strspn(version + 2, "0123456789."),
                 version + 2);
    else
        snprintf(ret->name, sizeof(ret->name), "this Go program");
    if (ret->version < OLDEST_MINOR || ret->version > NEWEST_MINOR)
        ret->advice = "its version of Go is not known: build it with a release from 1.18 to 1.26";
}

static bool find_code(Elf *elf, RuntimeBinary *ret) {
    GElf_Phdr segment;

    for (int i = 0; i <= UINT16_MAX && gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X) {
            ret->code_address = segment.p_vaddr;
            ret->code_offset = segment.p_offset;
            return true;
        }
    return false;
}

bool go_recognise(Bytes file, RuntimeBinary *ret) {
    elf_version(EV_CURRENT);
    _cleanup_(elf_endp) Elf *elf = elf_memory((char *)file.data, file.size);
    GElf_Shdr header;
    Elf_Data *info =
        elf && gelf_getclass(elf) == ELFCLASS64 ? section_find(elf, GO_SECTION, &header) : NULL;

    if (!info || info->d_size < VERSION_OFFSET ||
        memcmp(info->d_buf, GO_BUILD_MAGIC, strlen(GO_BUILD_MAGIC)) != 0 || !find_code(elf, ret))
        return false;

    ret->version_address = header.sh_addr;
    read_version((Bytes){info->d_buf, info->d_size}, ret);
    return true;
}

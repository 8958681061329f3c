#include "common/symbols/build-id.h"

#include <elfutils/libdwelf.h>

#include "common/text.h"

Bytes build_id_read(Elf *elf) {
    const void *id;
    ssize_t size = elf ? dwelf_elf_gnu_build_id(elf, &id) : 0;

    return size > 0 && size <= MAX_BUILD_ID_BYTES ? (Bytes){id, (size_t)size} : (Bytes){0};
}

BuildId build_id_format(Bytes bytes) {
    BuildId id = {0};

    for (size_t i = 0; i < MIN(bytes.size, (size_t)MAX_BUILD_ID_BYTES); i++)
        snprintf(id.text + 2 * i, 3, "%02x", bytes.data[i]);
    return id;
}

char *build_id_path(const char *root, const char *directory, BuildId id, const char *suffix) {
    if (!*id.text)
        return NULL;
    return text_format("%s%s/.build-id/%.2s/%s%s", root, directory, id.text, id.text + 2, suffix);
}

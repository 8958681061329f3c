/* A process's memory that starts with a ModuleSites, and may hold anything. */
#include <fcntl.h>

#include "common/io.h"
#include "proto/patch-sites.h"
#include "tests/fuzz/support.h"

enum { MOST_BYTES = 4096 };

typedef struct Memory {
    int fd;
    size_t size;
    ModuleSites module;
} Memory;

/* Nothing changes but the site, and that only if it began as one does. */
static void switch_one_way(const Memory *memory, const PatchSite *site, bool on) {
    uint8_t before[MOST_BYTES], after[MOST_BYTES + 1];
    size_t site_bytes = site->table == SITES_GCC ? 1 : site->table == SITES_CLANG_ENTRIES ? 5 : 11;

    REQUIRE(pread(memory->fd, before, sizeof(before), 0) == (ssize_t)memory->size);
    int r = patch_site_switch(memory->fd, &memory->module, site, on);
    REQUIRE(pread(memory->fd, after, sizeof(after), 0) == (ssize_t)memory->size);
    for (size_t i = 0; i < memory->size; i++)
        REQUIRE(before[i] == after[i] ||
                (r > 0 && i - site->address < site_bytes &&
                 memchr("\x0f\xa9\xc3\xe8\xeb", before[site->address], 5)));
}

static int switch_both_ways(const PatchSite *site, void *memory) {
    switch_one_way(memory, site, true);
    switch_one_way(memory, site, false);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < sizeof(ModuleSites) || size > MOST_BYTES)
        return 0;

    _cleanup_close_ int fd = open(fuzz_write("memory", (Bytes){data, size}), O_RDWR | O_CLOEXEC);
    Memory memory = {fd, size};

    memcpy(&memory.module, data, sizeof(ModuleSites));
    patch_sites_visit(fd, &memory.module, switch_both_ways, &memory);
    return 0;
}

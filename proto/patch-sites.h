/*
 * Patch sites: the places at a function's entry and exits where a call of libpttrail's hooks can be
 * switched on. The pttrail-gcc and pttrail-clang flags make them, and list them in a table.
 *
 *                        off                              on
 *     gcc, clang's entry a9 <hook>       test eax, ...    e8 <hook>       call
 *     clang's tail call  eb 09 e8 <hook> jmp past it      eb 00 e8 <hook> call
 *     clang's return     c3 <hook> c3    ret              e8 <hook> c3    call, and then ret
 *
 * A switch writes one byte, and either value gives valid code. So it is safe while threads run
 * there, and whenever its writer dies. clang's sites come with nops where the hook's address goes.
 * That is filled in once, while its value makes no difference, and stays.
 *
 * clang's exits are XRay's sleds. XRay's entries would each take a jump while they are off, which
 * costs code of tiny functions a tenth of its speed. So those are -fpatchable-function-entry's.
 *
 * A daemon's worker switches a process's sites, and libpttrail its own under PTTRAIL_FILE. Both go
 * through /proc/PID/mem, so no page is ever writable. This needs nothing but libc.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum SiteTable { SITES_GCC, SITES_CLANG_EXITS, SITES_CLANG_ENTRIES, SITE_TABLES } SiteTable;

/* What an executable or a library tells of itself, in client/runtime/sites.S. All are addresses. */
typedef struct ModuleSites {
    uint64_t entry_hook, exit_hook;
    struct {
        uint64_t start, end;
    } tables[SITE_TABLES];
} ModuleSites;

static inline uint64_t module_table_bytes(const ModuleSites *module, SiteTable table) {
    return module->tables[table].end - module->tables[table].start;
}

typedef struct PatchSite {
    uint64_t address;
    uint64_t function; /* Its start, or just after the endbr64 there. */
    uint8_t table;     /* SiteTable */
    bool is_entry;
    bool returns; /* It is a ret instruction. */
} PatchSite;

/* Two functions lie farther apart than an endbr64 is long, as each has a site. */
static inline bool patch_sites_share_function(const PatchSite *earlier, const PatchSite *later) {
    return later->function - earlier->function <= 4;
}

/* The most that one module may list. */
enum { MAX_MODULE_SITES = 1 << 22 };

/*
 * Gives each site of a module to `visit`, until that fails. `memory_fd` is the process's memory,
 * of which nothing is trusted: -EBADMSG if the hooks or the tables are not libpttrail's.
 */
int patch_sites_visit(int memory_fd, const ModuleSites *module,
                      int (*visit)(const PatchSite *site, void *context), void *context);

/*
 * Returns 1 once the site is as asked, and 0 if it holds other bytes than a site's, such as a
 * debugger's breakpoint: those are left alone. -ESRCH after the process's exit or exec, and -EPERM
 * if the kernel refuses the write.
 */
int patch_site_switch(int memory_fd, const ModuleSites *module, const PatchSite *site, bool on);

typedef struct SiteExtent {
    size_t changing; /* So many of its first bytes may differ from the file's. */
    size_t skipped;  /* The code goes on so far after its start. 0 if it returns. */
} SiteExtent;

/* Of what may be a site at the start of this code, as that is in its file. All 0 if it is none. */
SiteExtent patch_site_extent(const uint8_t *code, size_t size);

#include "proto/patch-sites.h"

#include <string.h>
#include <sys/syscall.h>

#include "common/macro.h"

enum { CALL = 0xe8, TEST = 0xa9, RET = 0xc3, SHORT_JUMP = 0xeb, INT3 = 0xcc, LONG_NOP = 0x0f };
enum { CALL_BYTES = 5, SLED_BYTES = 11 };

/* A row of the section pttrail_sites. Each member counts from its own address. */
typedef struct GccRow {
    int32_t site, function;
} GccRow;

/* Likewise of xray_instr_map, in version 2 of LLVM's format. */
typedef struct ClangRow {
    int64_t site, function;
    uint8_t kind, always, version, padding[13];
} ClangRow;

enum { XRAY_EXIT = 1, XRAY_TAIL_CALL = 2, XRAY_VERSION = 2 };

/* A row of __patchable_function_entries is a site's address. */
static const uint8_t row_sizes[SITE_TABLES] = {sizeof(GccRow), sizeof(ClangRow), sizeof(uint64_t)};

/* Not pread() and pwrite(), which are cancellation points. */
static int transfer(long call, int fd, uint64_t address, const void *data, size_t size) {
    long n = syscall(call, fd, data, size, address);

    return n == (long)size ? 0 : n == 0 ? -ESRCH : -EFAULT;
}

static int check_hook(int fd, uint64_t hook, const char *mark) {
    char before[8];

    int r = transfer(SYS_pread64, fd, hook - sizeof(before), before, sizeof(before));
    return r == -ESRCH ? r : r < 0 || memcmp(before, mark, sizeof(before)) != 0 ? -EBADMSG : 0;
}

/* False for a row that is of no use: one that the linker has blanked, or another kind of sled. */
static bool read_row(SiteTable table, const void *bytes, uint64_t address, PatchSite *ret) {
    if (table == SITES_CLANG_ENTRIES) {
        const uint64_t *site = bytes;

        *ret = (PatchSite){*site, *site, table, .is_entry = true};
        return *site != 0;
    }
    if (table == SITES_GCC) {
        const GccRow *row = bytes;

        *ret = (PatchSite){address + (uint64_t)row->site,
                           address + offsetof(GccRow, function) + (uint64_t)row->function, table};
        ret->is_entry = ret->address == ret->function;
        return row->site != 0;
    }

    const ClangRow *row = bytes;
    *ret = (PatchSite){address + (uint64_t)row->site,
                       address + offsetof(ClangRow, function) + (uint64_t)row->function, table,
                       .returns = row->kind == XRAY_EXIT};
    return row->site != 0 && row->version == XRAY_VERSION &&
           (row->kind == XRAY_EXIT || row->kind == XRAY_TAIL_CALL);
}

int patch_sites_visit(int memory_fd, const ModuleSites *module,
                      int (*visit)(const PatchSite *site, void *context), void *context) {
    int r = check_hook(memory_fd, module->entry_hook, "pttrail>")
                ?: check_hook(memory_fd, module->exit_hook, "pttrail<");

    for (SiteTable table = 0; r >= 0 && table < SITE_TABLES; table++) {
        size_t row_bytes = row_sizes[table];
        uint64_t at = module->tables[table].start, left = module_table_bytes(module, table);
        union {
            GccRow gcc[256];
            ClangRow clang[64];
        } rows;

        /* Entries without any exit are the program's own, and meant for another tool. */
        if (table == SITES_CLANG_ENTRIES && module_table_bytes(module, SITES_CLANG_EXITS) == 0)
            break;
        if (left % row_bytes != 0 || left / row_bytes > MAX_MODULE_SITES)
            return -EBADMSG;
        for (size_t size; r >= 0 && left > 0; at += size, left -= size) {
            size = MIN(left, sizeof(rows));
            r = transfer(SYS_pread64, memory_fd, at, &rows, size);
            if (r < 0)
                return r == -ESRCH ? r : -EBADMSG;

            PatchSite site;
            for (size_t offset = 0; r >= 0 && offset < size; offset += row_bytes)
                if (read_row(table, (char *)&rows + offset, at + offset, &site))
                    r = visit(&site, context);
        }
    }
    return r;
}

/* What a site holds once it can be switched. Only the byte at `switch_at` differs while it is on.
 */
typedef struct Shape {
    uint8_t off[SLED_BYTES];
    uint8_t size;
    uint8_t switch_at;
    uint8_t on;
} Shape;

/* False if the hook is out of a call's reach. */
static bool find_shape(const ModuleSites *module, const PatchSite *site, Shape *ret) {
    size_t call_at = site->table == SITES_CLANG_EXITS && !site->returns ? 2 : 0;
    int64_t distance = (int64_t)((site->is_entry ? module->entry_hook : module->exit_hook) -
                                 (site->address + call_at + CALL_BYTES));
    int32_t operand = (int32_t)distance;

    if (site->table != SITES_CLANG_EXITS)
        *ret = (Shape){{TEST}, CALL_BYTES, 0, CALL};
    else if (site->returns)
        *ret = (Shape){{RET, [CALL_BYTES] = RET}, CALL_BYTES + 1, 0, CALL};
    else
        *ret = (Shape){{SHORT_JUMP, 9, CALL, [7] = 0x0f, 0x1f, 0x40, 0x00}, SLED_BYTES, 1, 0};
    memcpy(ret->off + call_at + 1, &operand, sizeof(operand));
    return operand == distance;
}

/* As clang left it. The nop's displacement of 512 tells it from a nop that only aligns code. */
static bool is_fresh_sled(const uint8_t *code, bool returns) {
    static const uint8_t nop[] = {0x0f, 0x1f, 0x84, 0x00, 0x00, 0x02, 0x00, 0x00};

    if (memcmp(code + SLED_BYTES - sizeof(nop), nop, sizeof(nop)) != 0)
        return false;
    if (returns)
        return memcmp(code, "\xc3\x2e\x66", 3) == 0 || memcmp(code, "\xc3\x66\x2e", 3) == 0;
    return memcmp(code, "\xeb\x09\x66", 3) == 0;
}

/* Likewise with its displacement of 8. A writer that died may have changed the first byte. */
static bool is_fresh_entry(const uint8_t *code) {
    return (code[0] == LONG_NOP || code[0] == TEST) && memcmp(code + 1, "\x1f\x44\x00\x08", 4) == 0;
}

/* Before LLVM 19 a sled can precede a conditional tail call, where the flags are still in use. */
static bool may_be_conditional_jump(const uint8_t *code) {
    return code[0] >> 4 == 0x7 || (code[0] == 0x0f && code[1] >> 4 == 0x8) || code[0] == INT3;
}

static int store(int fd, uint64_t address, const uint8_t *bytes, size_t size) {
    int r = transfer(SYS_pwrite64, fd, address, bytes, size);

    return r == -EFAULT ? -EPERM : r;
}

int patch_site_switch(int memory_fd, const ModuleSites *module, const PatchSite *site, bool on) {
    bool is_sled = site->table == SITES_CLANG_EXITS, precedes_jump = is_sled && !site->returns;
    uint8_t code[SLED_BYTES + 2] = {0};
    Shape shape;

    int r = transfer(SYS_pread64, memory_fd, site->address, code,
                     is_sled ? SLED_BYTES + (precedes_jump ? 2 : 0) : CALL_BYTES);
    if (r < 0 || !find_shape(module, site, &shape) ||
        (on && precedes_jump && may_be_conditional_jump(code + SLED_BYTES)))
        return r == -ESRCH ? r : 0;

    /* Any value of the other four bytes is harmless after this one, but not in a nop. */
    bool is_fresh = site->table == SITES_CLANG_ENTRIES && is_fresh_entry(code);
    if (is_fresh && on && (r = store(memory_fd, site->address, shape.off, 1)) < 0)
        return r;
    if (is_fresh)
        code[0] = TEST;

    size_t at = shape.switch_at;
    uint8_t wanted = on ? shape.on : shape.off[at], found = TAKE(code[at], shape.off[at]);
    if (found != shape.on && found != shape.off[at])
        return 0;

    if (is_fresh || (is_sled && found != shape.on && is_fresh_sled(code, site->returns)))
        r = on ? store(memory_fd, site->address + at + 1, shape.off + at + 1, shape.size - at - 1)
               : 0;
    else if (memcmp(code, shape.off, shape.size) != 0)
        return 0;
    if (r >= 0 && found != wanted)
        r = store(memory_fd, site->address + at, &wanted, 1);
    return r < 0 ? r : 1;
}

SiteExtent patch_site_extent(const uint8_t *code, size_t size) {
    if (size >= SLED_BYTES && is_fresh_sled(code, false))
        return (SiteExtent){SLED_BYTES, SLED_BYTES};
    if (size >= SLED_BYTES && is_fresh_sled(code, true))
        return (SiteExtent){SLED_BYTES, 0};
    if (size >= CALL_BYTES && is_fresh_entry(code))
        return (SiteExtent){CALL_BYTES, CALL_BYTES};
    return size >= CALL_BYTES && *code == TEST ? (SiteExtent){1, CALL_BYTES} : (SiteExtent){0};
}

#include "client/decode/trail/trail-sites.h"

#include "client/trace/switched-off.h"
#include "common/hash.h"
#include "common/text.h"
#include "proto/patch-sites.h"
#include "proto/trail-marks.h"

typedef struct SiteKey {
    uint64_t pc;
    uint64_t subject; /* A function, a name with NAMED, a TrailMark with MARKED, or CODE. */
} SiteKey;

#define NAMED (UINT64_C(1) << 63)
#define MARKED (UINT64_C(1) << 62)
#define CODE (UINT64_C(1) << 61)

enum { PROLOGUE_BYTES = 256, CALL_OPCODE = 0xe8, CALL_BYTES = 5 };

typedef struct TrailSiteEntry {
    SiteKey key;
    TrailSite site;
    UT_hash_handle hh;
} Entry;

void trail_sites_clear(TrailSites *sites) {
    HASH_FREE(sites->entries);
}

/* A name is one symbol for all threads and all processes. */
static const Symbol *name_symbol(const TrailSites *sites, uint64_t name) {
    Bytes names = sites->names;
    const char *text = name < names.size ? (const char *)names.data + name : NULL;

    if (!text || !*text || !memchr(text, '\0', names.size - name))
        text = "[unnamed]";
    return symbol_pool_intern(sites->trace->symbols, SYMBOL_FUNCTION, text);
}

static int find_rule(const TrailSites *sites, uint64_t call, uint64_t time_ns, TrailSite *site) {
    _cleanup_(frame_rule_freep) FrameRule *rule = NULL;
    const Region *region = address_space_find(sites->space, call, time_ns);

    int r = region && region->image
                ? image_frame_rule(region->image, region->offset + (call - region->start), &rule)
                : -ENOENT;
    if (r < 0)
        return r == -ENOMEM ? r : 0;

    /* A function that realigns its stack keeps the address in memory, but has rbp close to it. */
    site->has_rule = true;
    site->from_bp = !frame_rule_is_based_on(rule, REGISTER_SP) &&
                    !frame_rule_is_based_on(rule, REGISTER_BX); /* OCaml 5's sp during a C call */
    site->offset = site->from_bp ? 2 * sizeof(uint64_t) : rule->cfa.offset;
    return 0;
}

static int look_up_mark(const TrailSites *sites, SiteKey key, uint64_t time_ns, TrailSite *site) {
    if (key.pc == 0)
        return 0;

    site->symbol = address_space_symbol(sites->space, key.pc - 1, time_ns).symbol;
    if (key.subject == (MARKED | TRAIL_MARK_CATCH))
        for (const InlinedCall *call =
                 address_space_inlined(sites->space, key.pc - 1, time_ns).innermost;
             call; call = call->outer)
            site->inlined++;
    return find_rule(sites, key.pc - 1, time_ns, site);
}

/*
 * The address of a function is that of a PLT stub if it is an ifunc, or if a program that is not
 * position-independent has taken it. All events with that subject must get one symbol, even an exit
 * without a pc. That exit's entry in the table keeps it.
 */
static const Symbol *behind_stub(TrailSites *sites, uint64_t subject, const Symbol *stub,
                                 const Symbol *code) {
    SiteKey key = {0, subject};
    Entry *kept = HASH_GET_OR_NEW(sites->entries, key, &key);

    if (!kept || (kept->site.symbol && kept->site.symbol != stub))
        return kept ? kept->site.symbol : NULL;

    _cleanup_free_ char *name = strndup(stub->name, strcspn(stub->name, "@"));
    if (!name)
        return NULL;
    if (code && symbol_is_part_of(code, &(Symbol){.name = name}))
        return kept->site.symbol = code;
    return kept->site.symbol = symbol_pool_intern(sites->trace->symbols, SYMBOL_FUNCTION, name);
}

static int look_up(TrailSites *sites, SiteKey key, uint64_t time_ns, TrailSite *site) {
    if (key.subject & MARKED)
        return look_up_mark(sites, key, time_ns, site);

    site->symbol = key.subject & NAMED
                       ? name_symbol(sites, key.subject & ~NAMED)
                       : address_space_symbol(sites->space, key.subject, time_ns).symbol;

    const Symbol *code =
        key.pc ? address_space_symbol(sites->space, key.pc - 1, time_ns).symbol : NULL;
    if (site->symbol && site->symbol->kind == SYMBOL_STUB)
        site->symbol = behind_stub(sites, key.subject, site->symbol, code);
    if (!site->symbol)
        return -ENOMEM;
    if (key.pc == 0) {
        site->symbol = switched_off_symbol(sites->trace, site->symbol);
        return 0;
    }
    if (!code || find_rule(sites, key.pc - 1, time_ns, site) < 0)
        return -ENOMEM;

    site->own_code = site->has_rule && symbol_is_part_of(code, site->symbol);
    return 0;
}

/* Whether the function that starts with these bytes, at this address, calls the entry hook. */
static bool calls_hook(const TrailSites *sites, Bytes code, uint64_t start, uint64_t time_ns) {
    for (size_t at = 0; at + CALL_BYTES <= MIN(code.size, PROLOGUE_BYTES); at++) {
        int32_t distance;

        if (code.data[at] != CALL_OPCODE)
            continue;
        memcpy(&distance, code.data + at + 1, sizeof(distance));

        uint64_t target = start + at + CALL_BYTES + (uint64_t)distance;
        const Symbol *callee = address_space_find(sites->space, target, time_ns)
                                   ? address_space_symbol(sites->space, target, time_ns).symbol
                                   : NULL;
        if (callee && skip_prefix(callee->name, "__cyg_profile_func_enter"))
            return true;
    }
    return false;
}

static bool starts_with_site(Bytes code) {
    static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};
    size_t at = code.size > sizeof(endbr64) && memcmp(code.data, endbr64, sizeof(endbr64)) == 0
                    ? sizeof(endbr64)
                    : 0;

    return patch_site_extent(code.data + at, code.size - at).skipped > 0;
}

static bool is_recorded(const TrailSites *sites, uint64_t address, uint64_t time_ns) {
    const Region *region = address_space_find(sites->space, address, time_ns);
    TrailSite site = {0};

    /* Without unwind tables, the events of a function cannot be told from those of inlined ones. */
    if (find_rule(sites, address, time_ns, &site) < 0 || !site.has_rule)
        return false;

    SymbolSpan function = address_space_symbol(sites->space, address, time_ns);
    uint64_t offset = function.start - region->start;
    if (!region || !function.symbol || offset >= region->code.size)
        return false;

    Bytes code = {region->code.data + offset,
                  MIN(region->code.size - offset, function.end - function.start)};
    if (starts_with_site(code))
        return switched_off_symbol(sites->trace, function.symbol) == function.symbol;
    return calls_hook(sites, code, function.start, time_ns);
}

static void forget_replaced_code(TrailSites *sites, uint64_t time_ns) {
    if (unlikely(time_ns >= sites->valid_until_ns)) {
        trail_sites_clear(sites);
        sites->valid_until_ns = address_space_next_change(sites->space, time_ns);
    }
}

int trail_sites_is_recorded(TrailSites *sites, uint64_t address, uint64_t time_ns) {
    SiteKey key = {address, CODE};

    forget_replaced_code(sites, time_ns);
    Entry *entry = HASH_GET(sites->entries, key, &key);
    if (!entry && (entry = HASH_NEW(sites->entries, key, &key)))
        entry->site.own_code = is_recorded(sites, address, time_ns);
    return entry ? entry->site.own_code : -ENOMEM;
}

const TrailSite *trail_sites_get(TrailSites *sites, const TrailEvent *event, uint64_t time_ns) {
    TrailKind kind = trail_kind(event);
    bool is_named = kind >= TRAIL_SPAN_BEGIN && kind <= TRAIL_NAMED_ENTRY;
    SiteKey key = {trail_address(event->site), trail_address(event->what) | (is_named ? NAMED : 0)};

    if (unlikely(trail_kind(event) == TRAIL_MARK))
        key.subject = MARKED | trail_mark(event);
    forget_replaced_code(sites, time_ns);

    Entry *entry = HASH_GET(sites->entries, key, &key);
    if (likely(entry))
        return &entry->site;

    entry = HASH_NEW(sites->entries, key, &key);
    return entry && look_up(sites, key, time_ns, &entry->site) >= 0 ? &entry->site : NULL;
}

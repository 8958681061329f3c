#include "client/decode/trail/trail-sites.h"

#include "client/trace/switched-off.h"
#include "common/hash.h"
#include "common/text.h"

typedef struct SiteKey {
    uint64_t pc;
    uint64_t subject; /* With the top bit set for a name. */
} SiteKey;

#define NAMED (UINT64_C(1) << 63)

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

/* gcc's clones, such as "parse.constprop.0", report the function that they were made from. */
static bool is_same_function(const Symbol *function, const Symbol *code) {
    const char *suffix = skip_prefix(code->name, function->name);

    return suffix && (!*suffix || *suffix == '.' || skip_prefix(suffix, " [clone"));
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

static int look_up(const TrailSites *sites, SiteKey key, uint64_t time_ns, TrailSite *site) {
    site->symbol = key.subject & NAMED
                       ? name_symbol(sites, key.subject & ~NAMED)
                       : address_space_symbol(sites->space, key.subject, time_ns).symbol;
    if (!site->symbol)
        return -ENOMEM;
    if (key.pc == 0) {
        site->symbol = switched_off_symbol(sites->trace, site->symbol);
        return 0;
    }

    const Symbol *code = address_space_symbol(sites->space, key.pc - 1, time_ns).symbol;
    if (!code || find_rule(sites, key.pc - 1, time_ns, site) < 0)
        return -ENOMEM;

    site->own_code = site->has_rule && is_same_function(site->symbol, code);
    return 0;
}

const TrailSite *trail_sites_get(TrailSites *sites, const TrailEvent *event, uint64_t time_ns) {
    TrailKind kind = trail_kind(event);
    bool is_named = kind >= TRAIL_SPAN_BEGIN && kind <= TRAIL_NAMED_ENTRY;
    SiteKey key = {trail_address(event->site), trail_address(event->what) | (is_named ? NAMED : 0)};

    if (unlikely(time_ns >= sites->valid_until_ns)) {
        trail_sites_clear(sites);
        sites->valid_until_ns = address_space_next_change(sites->space, time_ns);
    }

    Entry *entry = HASH_GET(sites->entries, key, &key);
    if (likely(entry))
        return &entry->site;

    entry = HASH_NEW(sites->entries, key, &key);
    return entry && look_up(sites, key, time_ns, &entry->site) >= 0 ? &entry->site : NULL;
}

#include "common/symbols/sites.h"

#include "common/hash.h"

typedef struct SiteEntry {
    uint64_t address;
    Site site;
    enum { EPILOGUE_UNKNOWN, EPILOGUE_FOUND, EPILOGUE_NONE } epilogue;
    UT_hash_handle hh;
} SiteEntry;

void sites_clear(Sites *sites) {
    for (SiteEntry *entry = sites->entries; entry; entry = entry->hh.next)
        frame_rule_free(entry->site.rule);
    HASH_FREE(sites->entries);
}

static int rule_at(const Region *region, uint64_t address, FrameRule **ret) {
    if (!region || !region->image)
        return -ENOENT;
    return image_frame_rule(region->image, region->offset + (address - region->start), ret);
}

static const Symbol nameless = {.kind = SYMBOL_UNNAMED, .name = ""};

static SiteEntry *add_name(const Sites *sites, SiteEntry *entry) {
    Site *site = &entry->site;

    if (sites->naming == NAMING_ALL || (site->region && site->region->image))
        site->function = address_space_symbol(sites->space, entry->address, sites->time_ns);
    if (sites->naming == NAMING_ALL)
        site->inlined =
            address_space_inlined(sites->space, entry->address, sites->time_ns).innermost;
    return site->function.symbol ? entry : NULL;
}

static SiteEntry *look_up(const Sites *sites, SiteEntry *entry, const Region *region) {
    frame_rule_free(entry->site.rule);
    entry->epilogue = EPILOGUE_UNKNOWN;
    entry->site = (Site){region, {&nameless, entry->address, entry->address + 1}};

    if (rule_at(region, entry->address, &entry->site.rule) == -ENOMEM)
        return NULL;
    if (!entry->site.rule && region && region->image)
        entry->site.go =
            image_go_frame(region->image, region->offset + (entry->address - region->start));
    return sites->naming == NAMING_ON_DEMAND && entry->site.rule ? entry : add_name(sites, entry);
}

static SiteEntry *get_entry(Sites *sites, uint64_t address) {
    SiteEntry *entry = HASH_GET(sites->entries, address, &address);

    if (entry) {
        const Region *region = entry->site.region;

        if (likely(!region ||
                   (region->since_ns <= sites->time_ns && sites->time_ns < region->until_ns)))
            return entry;

        const Region *current = address_space_find(sites->space, address, sites->time_ns);
        return current == region ? entry : look_up(sites, entry, current);
    }

    entry = HASH_NEW(sites->entries, address, &address);
    return entry ? look_up(sites, entry, address_space_find(sites->space, address, sites->time_ns))
                 : NULL;
}

const Site *sites_get(Sites *sites, uint64_t address) {
    SiteEntry *entry = get_entry(sites, address);

    return entry ? &entry->site : NULL;
}

const Site *sites_get_named(Sites *sites, uint64_t address) {
    SiteEntry *entry = get_entry(sites, address);

    if (entry && entry->site.function.symbol == &nameless)
        entry = add_name(sites, entry);
    return entry ? &entry->site : NULL;
}

size_t sites_count(const Sites *sites) {
    return HASH_COUNT(sites->entries);
}

bool sites_is_code(const Sites *sites, uint64_t address) {
    SiteEntry *entry = HASH_GET(sites->entries, address, &address);

    return entry ? entry->site.region : address_space_find(sites->space, address, sites->time_ns);
}

Bytes sites_code_at(const Sites *sites, uint64_t address) {
    const Region *region = address_space_find(sites->space, address, sites->time_ns);
    uint64_t skipped = region ? address - region->start : 0;

    if (!region || skipped >= region->code.size)
        return (Bytes){0};
    return (Bytes){region->code.data + skipped, region->code.size - skipped};
}

/* After an epilogue, the frame is the bare return address again. */
static int has_epilogue(const Site *site) {
    bool grown = false;

    for (uint64_t at = site->function.start; at < site->function.end;) {
        _cleanup_(frame_rule_freep) FrameRule *rule = NULL;

        int r = rule_at(site->region, at, &rule);
        if (r < 0)
            return r == -ENOMEM ? r : !grown;

        bool bare = frame_rule_is_based_on(rule, REGISTER_SP) && rule->cfa.offset == sizeof(at);
        if (bare && grown)
            return true;

        grown |= !bare;
        at += MIN(rule->bytes_ahead, site->function.end - at);
    }
    return !grown;
}

int sites_never_returns(Sites *sites, uint64_t address) {
    SiteEntry *entry = get_entry(sites, address);
    if (!entry)
        return -ENOMEM;

    if (entry->epilogue == EPILOGUE_UNKNOWN) {
        int r = has_epilogue(&entry->site);
        if (r < 0)
            return r;
        entry->epilogue = r ? EPILOGUE_FOUND : EPILOGUE_NONE;
    }
    return entry->epilogue == EPILOGUE_NONE;
}

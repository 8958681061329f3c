#include "daemon/engine/pt/filter.h"

#include <strings.h>

#include "common/text.h"

/* The end of user space, with five levels of page tables. */
#define USER_ADDRESS_END (UINT64_C(1) << 56)

/* "0xSTART-0xEND", or "0xSTART+0xSIZE", or perf's "0xSTART/0xSIZE". */
static int parse_range(const char *text, AddressRange *ret, Error *error) {
    char *separator, *end = NULL;
    AddressRange range = {.start = strtoull(text, &separator, 16)};

    separator += strspn(separator, " ");
    if (*separator == '-')
        range.end = strtoull(separator + 1, &end, 16);
    else if (*separator == '+' || *separator == '/')
        range.end = range.start + strtoull(separator + 1, &end, 0);

    if (!end || *end || range.end <= range.start || range.end > USER_ADDRESS_END)
        return error_set(error, -EINVAL,
                         "'%s' is not a range of user addresses such as 0x401000-0x402000", text);
    *ret = range;
    return 0;
}

static int find_library(const Visit *visit, const char *name, AddressRange *ret) {
    const Mapping *first = NULL;

    ARRAY_FOREACH(mapping, &visit->mapped) {
        if (!first && mapping_is_named(mapping, name)) {
            first = mapping;
            ret->start = mapping->start;
        }
        if (first && mapping->inode == first->inode && mapping->device == first->device)
            ret->end = mapping->end;
    }
    return first ? 0 : -ENOENT;
}

static int find_function_in(Visit *visit, const Mapping *mapping, const char *name,
                            AddressRange *ret, Error *error) {
    const MappedFile *file = code_map_newest_file(&visit->code->map, mapping);
    FunctionQuery query = function_query(mapping->path, name, NULL, false);
    Span found;

    int r = file && file->image ? visit_start_parser(visit, error) : -ENOENT;
    if (r < 0)
        return r;

    _cleanup_close_ int fd = image_open(file->image, visit->worker, error);
    if (fd < 0)
        return fd == -ESTALE ? -ENOENT : fd;

    r = call_find_function(visit->parser, &query, (Attachment){fd}, &found, NULL, error);
    if (r < 0)
        return r;
    if (found.start - mapping->offset >= mapping->end - mapping->start)
        return -ENOENT;

    ret->start = mapping->start + (found.start - mapping->offset);
    ret->end = ret->start + MIN(found.size, mapping->end - ret->start);
    return 0;
}

static int find_name(Visit *visit, const char *name, AddressRange *ret, Error *error) {
    bool may_be_function =
        *name && !strchr(name, '/') && (!strstr(name, ".so") || strstr(name, "+0x"));
    int r = -ENOENT;

    /* In the order of addresses, which puts the executable ahead of its libraries. */
    for (size_t i = 0; may_be_function && r == -ENOENT && i < visit->mapped.count; i++)
        r = find_function_in(visit, &visit->mapped.items[i], name, ret, error);
    if (r == -ENOENT && *name)
        r = find_library(visit, name, ret);
    if (r == -ENOENT)
        return error_set(error, r, "process %d has no function or library named '%s'",
                         visit->tracee->target.pid, name);
    return r;
}

static FilterRange locate(AddressRange addresses, const Mappings *mapped) {
    ARRAY_FOREACH(mapping, mapped)
        if (mapping->start < addresses.end && addresses.start < mapping->end)
            return (FilterRange){addresses,
                                 {mapping->start, mapping->end},
                                 mapping->device,
                                 mapping->inode,
                                 mapping->offset + (addresses.start - mapping->start)};
    return (FilterRange){addresses};
}

int filter_range_follow(const FilterRange *range, const Mappings *mapped, AddressRange *ret) {
    FilterRange now = locate(range->addresses, mapped);

    *ret = range->addresses;
    if (now.mapping.end && now.device == range->device && now.inode == range->inode &&
        (now.offset == range->offset || now.inode == 0))
        return 0;

    ARRAY_FOREACH(mapping, mapped)
        if (range->inode != 0 && mapping->device == range->device &&
            mapping->inode == range->inode) {
            ret->start = mapping->start + (range->offset - mapping->offset);
            ret->end = ret->start + (range->addresses.end - range->addresses.start);
            return 0;
        }
    return -ENOENT;
}

static int find_addresses(const Visit *visit, const char *text, FilterRange *first_seen,
                          AddressRange *ret, Error *error) {
    if (first_seen->mapping.end)
        return filter_range_follow(first_seen, &visit->mapped, ret) < 0
                   ? error_set(error, -ENOENT, "the code that was at %s is no longer mapped", text)
                   : 0;

    int r = parse_range(text, ret, error);
    if (r >= 0)
        *first_seen = locate(*ret, &visit->mapped);
    return r;
}

int filter_resolve(Visit *visit, PtFilter *first_seen, PtFilter *ret, Error *error) {
    _cleanup_free_ char *names = strdup(visit->tracee->request.filter);
    PtFilter filter = {0};
    int r = names ? 0 : error_oom(error);

    for (char *rest = names; r >= 0 && rest && filter.count < PT_MAX_FILTERS; filter.count++) {
        const char *name = text_trim(strsep(&rest, ","));
        AddressRange found = {0};

        r = strncasecmp(name, "0x", 2) == 0
                ? find_addresses(visit, name, &first_seen->ranges[filter.count], &found, error)
                : find_name(visit, name, &found, error);
        filter.ranges[filter.count] = locate(found, &visit->mapped);
    }

    *ret = r < 0 ? (PtFilter){0} : filter;
    return r < 0 ? error_set(error, r, "--filter: %s", error->text) : 0;
}

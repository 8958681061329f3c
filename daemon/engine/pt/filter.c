#include "daemon/engine/pt/filter.h"

#include <inttypes.h>
#include <strings.h>
#include <sys/ioctl.h>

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

static int resolve_one(Visit *visit, const char *name, AddressRange *ret, Error *error) {
    bool may_be_function =
        *name && !strchr(name, '/') && (!strstr(name, ".so") || strstr(name, "+0x"));
    int r = -ENOENT;

    if (strncasecmp(name, "0x", 2) == 0)
        return parse_range(name, ret, error);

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

int filter_resolve(Visit *visit, PtFilter *ret, Error *error) {
    _cleanup_free_ char *names = strdup(visit->tracee->request.filter);
    PtFilter filter = {0};
    int r = names ? 0 : error_oom(error);

    for (char *rest = names; r >= 0 && rest && filter.count < PT_MAX_FILTERS;)
        r = resolve_one(visit, text_trim(strsep(&rest, ",")), &filter.ranges[filter.count++],
                        error);

    *ret = r < 0 ? (PtFilter){0} : filter;
    return r < 0 ? error_set(error, r, "--filter: %s", error->text) : 0;
}

/*
 * The ranges are absolute. The kernel's other form, a file and offsets, would have root follow a
 * user's path, and binds to the wrong segment when a range starts where the text does.
 */
int filter_apply(const PtFilter *filter, const Ring *ring, Error *error) {
    char text[PT_MAX_FILTERS * sizeof("filter 0x0123456789abcdef/0x0123456789abcdef,")] = "";
    size_t length = 0;

    for (const AddressRange *range = filter->ranges; range < filter->ranges + filter->count;
         range++)
        length += (size_t)snprintf(text + length, sizeof(text) - length,
                                   "%sfilter 0x%" PRIx64 "/0x%" PRIx64, length ? "," : "",
                                   range->start, range->end - range->start);

    if (ioctl(ring->fd, PERF_EVENT_IOC_SET_FILTER, text) < 0)
        return error_set_errno(error, negative_errno(), "the kernel refuses the filter '%s'", text);
    return 0;
}

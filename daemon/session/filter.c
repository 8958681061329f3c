#include "daemon/session/filter.h"

#include <strings.h>

#include "common/text.h"

/* The end of user space, with five levels of page tables. */
#define USER_ADDRESS_END (UINT64_C(1) << 56)

typedef struct Resolver {
    Session *session;
    const Mappings *current;
    Worker *worker;
    Worker *parser;
} Resolver;

bool filter_applies(const Session *session) {
    return session->request.filter && engines_include(&session->engines, &pt_engine);
}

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

static int find_library(const Resolver *resolver, const char *name, AddressRange *ret) {
    const Mapping *first = NULL;

    ARRAY_FOREACH(mapping, resolver->current) {
        if (!first && mapping_is_named(mapping, name)) {
            first = mapping;
            ret->start = mapping->start;
        }
        if (first && mapping->inode == first->inode && mapping->device == first->device)
            ret->end = mapping->end;
    }
    return first ? 0 : -ENOENT;
}

static int find_function_in(Resolver *resolver, const Mapping *mapping, const char *name,
                            AddressRange *ret, Error *error) {
    const Session *session = resolver->session;
    const MappedFile *file = code_map_newest_file(&session->code, mapping);
    uint64_t offset, size;

    if (!file || !file->image)
        return -ENOENT;

    int r = resolver->parser
                ? 0
                : worker_start(session->sessions->spawner, session->account,
                               credentials_for_parsing(&session->owner), &resolver->parser, error);
    if (r >= 0)
        r = worker_use_root(resolver->parser, session->root_fd, error);
    if (r < 0)
        return r;

    _cleanup_close_ int fd = image_open(file->image, resolver->worker, error);
    if (fd < 0)
        return fd == -ESTALE ? -ENOENT : fd;

    r = worker_find_function(resolver->parser, fd, &(ProbeQuery){mapping->path, name}, &offset,
                             &size, error);
    if (r < 0)
        return r;
    if (offset - mapping->offset >= mapping->end - mapping->start)
        return -ENOENT;

    ret->start = mapping->start + (offset - mapping->offset);
    ret->end = ret->start + MIN(size, mapping->end - ret->start);
    return 0;
}

static int resolve_one(Resolver *resolver, const char *name, AddressRange *ret, Error *error) {
    bool may_be_function =
        *name && !strchr(name, '/') && (!strstr(name, ".so") || strstr(name, "+0x"));
    int r = -ENOENT;

    if (strncasecmp(name, "0x", 2) == 0)
        return parse_range(name, ret, error);

    /* In the order of addresses, which puts the executable ahead of its libraries. */
    for (size_t i = 0; may_be_function && r == -ENOENT && i < resolver->current->count; i++)
        r = find_function_in(resolver, &resolver->current->items[i], name, ret, error);
    if (r == -ENOENT && *name)
        r = find_library(resolver, name, ret);
    if (r == -ENOENT)
        return error_set(error, r, "process %d has no function or library named '%s'",
                         resolver->session->target.pid, name);
    return r;
}

int filter_resolve(Session *session, const Mappings *current, Worker *worker, PtFilter *ret,
                   Error *error) {
    _cleanup_free_ char *names = strdup(session->request.filter);
    Resolver resolver = {session, current, worker};
    PtFilter filter = {0};
    int r = names ? 0 : error_oom(error);

    for (char *rest = names; r >= 0 && rest && filter.count < PT_MAX_FILTERS;)
        r = resolve_one(&resolver, text_trim(strsep(&rest, ",")), &filter.ranges[filter.count++],
                        error);
    worker_free(resolver.parser);

    *ret = r < 0 ? (PtFilter){0} : filter;
    return r < 0 ? error_set(error, r, "--filter: %s", error->text) : 0;
}

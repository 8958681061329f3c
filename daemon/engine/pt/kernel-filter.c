#include "daemon/engine/pt/kernel-filter.h"

#include <inttypes.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include "common/io.h"
#include "daemon/ring/ring.h"

#define MAPS_MAX_BYTES (64 * MIB)

/* A segment shares at most a page of the file with the one before it. */
#define MOST_TRIMMED_BYTES (RING_PAGE_BYTES + 1)

void kernel_filter_clear(KernelFilter *filter) {
    for (size_t i = 0; i < filter->fd_count; i++)
        close(filter->fds[i]);
    *filter = (KernelFilter){0};
}

bool kernel_takes_absolute_filters(int event_fd) {
    return ioctl(event_fd, PERF_EVENT_IOC_SET_FILTER, "filter 0x400000/0x1000") == 0;
}

/* "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH", of which the path is left unread. */
static Mapping parse_mapping(const char *line) {
    Mapping mapping = {0};
    char *at;

    mapping.start = strtoull(line, &at, 16);
    mapping.end = strtoull(at + (*at == '-'), &at, 16);
    mapping.offset = strtoull(at + strnlen(at, strlen(" r-xp")), &at, 16);
    unsigned major_number = (unsigned)strtoul(at, &at, 16);
    mapping.device = makedev(major_number, (unsigned)strtoul(at + (*at == ':'), &at, 16));
    mapping.inode = strtoull(at, NULL, 10);
    return mapping;
}

/* This follows perf_addr_filter_match(), whose bounds are inclusive at both ends. */
uint64_t kernel_filter_bytes_to_skip(const FilterRange *range, const char *maps) {
    uint64_t size = range->addresses.end - range->addresses.start, skip = 0;

    if (range->addresses.start < range->mapping.start || range->addresses.end > range->mapping.end)
        return UINT64_MAX;

    for (const char *line = maps; line && *line; line = strchr(line + 1, '\n')) {
        Mapping other = parse_mapping(line);
        uint64_t end_offset = other.offset + (other.end - other.start);

        if (other.device != range->device || other.inode != range->inode)
            continue;
        if (other.start == range->mapping.start)
            return skip < size ? skip : UINT64_MAX;
        if (other.offset <= range->offset + size && end_offset >= range->offset)
            skip = MAX(skip, end_offset + 1 - range->offset);
    }
    return UINT64_MAX;
}

static int open_file(const Visit *visit, const FilterRange *range, int *ret_fd, Error *error) {
    ARRAY_FOREACH(mapping, &visit->mapped)
        if (mapping->start == range->mapping.start && mapping->inode != 0 &&
            !mapping_is_generated(mapping))
            return worker_open_mapped_inode(visit->worker, mapping, ret_fd, error);
    return error_set(error, -ENOENT, "no file holds that code");
}

static void add_range(KernelFilter *filter, AddressRange addresses, uint64_t start,
                      const char *file) {
    size_t length = strlen(filter->text);

    snprintf(filter->text + length, sizeof(filter->text) - length,
             "%sfilter 0x%" PRIx64 "/0x%" PRIx64 "%s", length ? "," : "", start,
             addresses.end - addresses.start, file);
    filter->ranges[filter->count++] = addresses;
}

static int add_range_in_file(KernelFilter *filter, const Visit *visit, const FilterRange *range,
                             const char *maps, bool may_trim, Error *error) {
    uint64_t skip = kernel_filter_bytes_to_skip(range, maps);
    _cleanup_close_ int fd = -1;
    char file[32];

    int r = open_file(visit, range, &fd, error);
    if (r < 0)
        return r;
    if (skip > (may_trim ? MOST_TRIMMED_BYTES : 0))
        return error_set(error, -EINVAL, "it would bind this one to another mapping of its file");

    snprintf(file, sizeof(file), "@/proc/self/fd/%d", fd);
    add_range(filter, (AddressRange){range->addresses.start + skip, range->addresses.end},
              range->offset + skip, file);
    filter->fds[filter->fd_count++] = TAKE_FD(fd);
    filter->trimmed_bytes += skip;
    return 0;
}

int kernel_filter_make(const Visit *visit, const PtFilter *filter, bool absolute_works,
                       KernelFilter *ret, Error *error) {
    _cleanup_close_ int thread_fd = target_open_live_thread(&visit->tracee->target);
    _cleanup_free_ char *maps = NULL;

    /* Without the text, no range is known to bind. */
    if (thread_fd >= 0)
        read_text_at(thread_fd, "maps", MAPS_MAX_BYTES, &maps);

    *ret = (KernelFilter){0};
    for (const FilterRange *range = filter->ranges; range < filter->ranges + filter->count;
         range++) {
        if (add_range_in_file(ret, visit, range, maps, !absolute_works, error) >= 0)
            continue;
        if (!absolute_works) {
            kernel_filter_clear(ret);
            return error_set(error, -EINVAL,
                             "--filter: this kernel takes only ranges in files (Linux 5.18 takes "
                             "any), and not 0x%" PRIx64 "-0x%" PRIx64 ": %s",
                             range->addresses.start, range->addresses.end, error->text);
        }
        add_range(ret, range->addresses, range->addresses.start, "");
    }
    return 0;
}

/* The kernel's own code is not passed on, as -EACCES would say that the owner has lost a right. */
int kernel_filter_apply(const KernelFilter *filter, int event_fd, Error *error) {
    if (ioctl(event_fd, PERF_EVENT_IOC_SET_FILTER, filter->text) < 0)
        return error_set(error, -EINVAL, "--filter: the kernel refuses '%s': %s", filter->text,
                         strerror(errno));
    return 0;
}

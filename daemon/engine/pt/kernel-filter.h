/*
 * A filter in the kernel's words, which have two forms for a range.
 *
 * A range in a file works on every kernel, and the kernel moves it along at exec. But it binds to
 * the first mapping of the file that so much as touches it, executable or not, and to none on
 * overlayfs or FUSE. An absolute range has no such trouble, but needs Linux 5.18 or so.
 */
#pragma once

#include "daemon/engine/pt/filter.h"

typedef struct KernelFilter {
    AddressRange ranges[PT_MAX_FILTERS];
    size_t count;
    uint64_t trimmed_bytes; /* Left out at the start of ranges, to make them bind. */
    char text[PT_MAX_FILTERS * 80];

    /* `text` names files by these, which a worker opened, so root follows no path of the user's. */
    int fds[PT_MAX_FILTERS];
    size_t fd_count;
} KernelFilter;

void kernel_filter_clear(KernelFilter *filter);

/* Asks the kernel, on a PT event that is not in use. */
bool kernel_takes_absolute_filters(int event_fd);

/* -EINVAL if a range can be put in neither form. On any failure, `ret` is empty. */
int kernel_filter_make(const Visit *visit, const PtFilter *filter, bool absolute_works,
                       KernelFilter *ret, Error *error);

/* Replaces the event's filter. */
int kernel_filter_apply(const KernelFilter *filter, int event_fd, Error *error);

/*
 * How many bytes the range must lose at its start for the kernel to bind it to its own mapping,
 * given the text of /proc/PID/maps. UINT64_MAX if no part of it would.
 */
uint64_t kernel_filter_bytes_to_skip(const FilterRange *range, const char *maps);

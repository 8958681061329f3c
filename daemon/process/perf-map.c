#include "daemon/process/perf-map.h"

#include "common/quantity.h"

#define MAX_MAP_BYTES (128 * MIB)

int perf_map_pin_home(PerfMapHome *home, Worker *worker, Error *error) {
    closep(&home->fd);
    home->code = worker_open_tmp(worker, &home->fd, &home->failure);
    if (worker_is_lost(worker))
        return error_set(error, home->code, "cannot open the process's /tmp: %s",
                         home->failure.text);
    return 0;
}

static int read_map(const PerfMapHome *home, const Target *target, Worker *worker, Buffer *text,
                    Charge *memory, Error *error) {
    _cleanup_close_ int fd = -1;
    uint64_t size;

    if (home->fd < 0)
        return error_set(error, home->code ?: -ENOENT, "%s", home->failure.text);

    int r =
        worker_open_perf_map(worker, home->fd, target->inner_pid, target->uid, &fd, &size, error);
    if (r < 0)
        return r;
    if (size > MAX_MAP_BYTES)
        return error_set(error, -EFBIG, "it is over the limit of %s; give it as --perf-map",
                         format_size(MAX_MAP_BYTES).text);

    /* The file grows meanwhile, and the last piece brings the rest of its last line. */
    for (r = charge_add(memory, size, error) ?: 1; r > 0 && text->count < size;)
        r = worker_read_perf_map(worker, fd, text, error);
    return r;
}

int perf_map_add_to_draft(const PerfMapHome *home, const Target *target, Worker *worker,
                          Draft *draft, Error *error) {
    _cleanup_(array_clear) Buffer text = {0};
    _cleanup_(charge_release) Charge memory = worker_memory_charge(worker);

    int r = read_map(home, target, worker, &text, &memory, error);
    if (r >= 0)
        return draft_add_file(draft, PERF_MAP_FILE, buffer_bytes(&text), error);
    if (r != -ENOENT && strings_add(&draft->manifest->notes,
                                    "/tmp/" PERF_MAP_NAME_FORMAT " is not in the recording: %s",
                                    target->inner_pid, error->text) < 0)
        return error_oom(error);
    return 0;
}

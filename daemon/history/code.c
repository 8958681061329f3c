/* Gives a history worker the mappings and binaries that it unwinds by. */
#include "daemon/history/domain.h"

static Image *image_of(const CodeMap *map, const Mapping *mapping) {
    return mapping->file ? map->files.items[mapping->file - 1].image : NULL;
}

static int list_mappings(const CodeMap *map, Buffer *out) {
    ARRAY_FOREACH(mapping, &map->history) {
        const Image *image = image_of(map, mapping);
        HistoryMapping entry = {mapping->start, mapping->end, mapping->offset, mapping->since_ns,
                                image ? image_number(image) : 0};

        if (buffer_append(out, &entry, sizeof(entry)) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int compare_numbers(const void *a, const void *b) {
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* The store's copies, which no user can cut short or stall. The worker does without any other. */
static int send_binaries(Worker *worker, const CodeMap *map, Buffer *wanted, Error *error) {
    ARRAY(uint64_t) numbers = {(uint64_t *)wanted->items, wanted->count / sizeof(uint64_t)};

    ARRAY_SORT(&numbers, compare_numbers);
    ARRAY_FOREACH(file, &map->files) {
        uint64_t number = file->image ? image_number(file->image) : 0;
        _cleanup_close_ int fd = number && ARRAY_SEARCH(&numbers, &number, compare_numbers)
                                     ? image_open_copy(file->image)
                                     : -1;

        int r = fd < 0
                    ? 0
                    : call_add_history_image(worker, &number, (Attachment){fd}, NULL, NULL, error);
        if (r < 0 && worker_is_lost(worker))
            return r;
    }
    return 0;
}

int history_send_code(History *history, const CodeMap *map, uint64_t known_ns, Error *error) {
    _cleanup_(attachment_clear) Attachment in = NO_ATTACHMENT, out = NO_ATTACHMENT;
    CodeUpdate update = {history->settings.session, false, known_ns};
    CodeReply reply;

    int r =
        list_mappings(map, &in.bytes) < 0 ? error_oom(error) : history_ensure_known(history, error);
    if (r < 0)
        return r;

    Worker *worker = history->domain->worker;
    r = call_set_history_code(worker, &update, in, &reply, &out, error);
    update.is_final = true;
    if (r >= 0 && out.bytes.count > 0)
        r = send_binaries(worker, map, &out.bytes, error)
                ?: call_set_history_code(worker, &update, in, &reply, NULL, error);
    return r >= 0 && reply.has_new_runtime ? history_start_runtime(history, error) : r;
}

int history_update_code(History *history, const CodeMap *map, uint64_t known_ns, Error *error) {
    DOMAIN_CALL_SCOPE(history->domain);

    /* The hooks keep the owner to the limit on threads. This is for the next attach to see. */
    if (history->wants_news)
        charge_set(&history->threads, history->hooked->threads);
    return history_send_code(history, map, known_ns, error);
}

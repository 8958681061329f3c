#include "daemon/store/listing.h"

#include "common/io.h"
#include "common/text.h"
#include "daemon/base/log.h"

#define STEP_NS NS_PER_MS

static int add_candidates(Listing *listing, const char *user_name) {
    _cleanup_(closedirp) DIR *dir = opendir_at(listing->store->fd, user_name);
    const char *wanted = listing->request->name;
    if (!dir)
        return errno == ENOENT ? 0 : negative_errno();

    for (const char *name; (name = dir_next(dir));) {
        if (*name == '.' || (wanted && !streq(name, wanted)))
            continue;

        _cleanup_free_ char *path = text_format("%s/%s/%s", listing->store->path, user_name, name);
        if (!path ||
            ARRAY_PUSH(&listing->unread, (Candidate){TAKE_PTR(path), store_time_in(name)}) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int compare_candidates(const void *a, const void *b) {
    const Candidate *left = a, *right = b;

    return COMPARE(!*left->time.text, !*right->time.text)
               ?: strcmp(left->time.text, right->time.text)
                      ?: strverscmp(left->path, right->path);
}

static int find_candidates(Listing *listing) {
    _cleanup_(closedirp) DIR *dir = opendir_at(listing->store->fd, ".");
    int r = dir ? 0 : negative_errno();
    uid_t owner;

    for (const char *name; r >= 0 && (name = dir_next(dir));)
        if (store_is_user_dir(name, &owner) && credentials_cover(listing->caller, owner))
            r = add_candidates(listing, name);
    ARRAY_SORT(&listing->unread, compare_candidates);
    return r;
}

static bool is_wanted(const RecordingsRequest *request, const Manifest *manifest) {
    return (!request->session || streq(request->session, manifest->session) ||
            streq(request->session, manifest->group ?: manifest->session)) &&
           (!request->incident ||
            (manifest->incident.id && streq(request->incident, manifest->incident.id))) &&
           manifest->frozen_at.realtime_ns >= request->since_ns &&
           labels_include(&manifest->labels, &request->labels);
}

/* Returns 1 if it is a recording that is wanted, and has been added. */
static int read_candidate(Listing *listing, const char *path) {
    const Store *store = listing->store;
    const char *inside = path + strlen(store->path) + 1;
    _cleanup_(manifest_clear) Manifest manifest = {0};
    _cleanup_close_ int fd =
        openat(store->fd, inside, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    RecordingInfos *list = &listing->reply.recordings;
    Error error = {"its name is not UTF-8"};

    if (fd < 0)
        return errno == ENOTDIR || errno == ENOENT ? 0 : negative_errno();
    if (!store_can_name(inside) || manifest_load(fd, &manifest, &error) < 0) {
        if (faccessat(store->fd, inside, F_OK, 0) == 0) /* Or else it has just been removed. */
            log_about(NULL, LOG_WARNING, "not listing %s: %s", path, error.text);
        return 0;
    }

    if (!is_wanted(listing->request, &manifest))
        return 0;

    RecordingInfo info = {0};
    if (ARRAY_RESERVE(list, 1) < 0 || recording_info_from_manifest(&manifest, path, &info) < 0)
        return -ENOMEM;
    list->items[list->count++] = info;
    return 1;
}

static int compare_recordings(const void *a, const void *b) {
    const RecordingInfo *left = a, *right = b;

    return strcmp(left->time, right->time) ?: strverscmp(left->path, right->path);
}

static void complete(Listing *listing) {
    RecordingInfos *list = &listing->reply.recordings;

    ARRAY_SORT(list, compare_recordings);
    if (!listing->request->latest || list->count <= 1)
        return;
    for (size_t i = 0; i + 1 < list->count; i++)
        recording_info_clear(&list->items[i]);
    ARRAY_REMOVE(list, 0, list->count - 1);
}

int listing_step(Listing *listing, Error *error) {
    uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + STEP_NS;

    int r = store_check(listing->store, error);
    if (r < 0)
        return r;

    r = TAKE(listing->begun, true) ? 0 : find_candidates(listing);
    while (r >= 0 && listing->unread.count > 0) {
        const Candidate *next = &listing->unread.items[--listing->unread.count];
        _cleanup_free_ char *path = next->path;

        r = read_candidate(listing, path);
        if (r > 0 && listing->request->latest && *next->time.text)
            break; /* All the rest are older. */
        if (r >= 0 && clock_ns(CLOCK_MONOTONIC) > end_ns)
            return 1;
    }
    if (r < 0)
        return error_set_errno(error, r, "cannot read %s", listing->store->path);

    complete(listing);
    return 0;
}

void listing_clear(Listing *listing) {
    ARRAY_FOREACH(candidate, &listing->unread)
        free(candidate->path);
    array_clear(&listing->unread);
    recordings_reply_clear(&listing->reply);
}

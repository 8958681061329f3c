#include "daemon/store/ledger.h"

#include <sys/stat.h>

#include "common/io.h"
#include "common/lock.h"
#include "common/text.h"
#include "daemon/log.h"
#include "daemon/store/store.h"

/* Ages run on a clock that nobody can step. */
#define AGE_CLOCK CLOCK_BOOTTIME

#define RETRY_NS (60 * NS_PER_S)

typedef struct Entry {
    char *name;
    uint64_t bytes; /* Without its binaries. */
    int64_t made_ns;
} Entry;

typedef struct Shelf {
    struct Shelf *next;
    uid_t owner;
    ARRAY(Entry) recordings; /* Oldest first. */
    uint64_t recording_bytes;
    uint64_t image_bytes;
    uint64_t held_bytes; /* Of the binaries that sessions need. */
    uint64_t new_bytes;  /* Added since room was last made. */
    Charge charge;
    ARRAY(DraftName) leftovers; /* That could not be removed when they were due. */
    pthread_mutex_t sweeping;   /* So that no binary goes just as it gains a link. */
} Shelf;

struct Ledger {
    int store_fd;
    Quota *quota;
    uint64_t max_age_ns;
    pthread_mutex_t lock; /* Never held across a system call, as the loop takes it. */
    Shelf *shelves;
};

int ledger_new(int store_fd, Quota *quota, uint64_t max_age_ns, Ledger **ret) {
    *ret = malloc(sizeof(**ret));
    if (!*ret)
        return -ENOMEM;

    **ret = (Ledger){store_fd, quota, max_age_ns, PTHREAD_MUTEX_INITIALIZER};
    return 0;
}

void ledger_free(Ledger *ledger) {
    while (ledger && ledger->shelves) {
        _cleanup_free_ Shelf *shelf = TAKE(ledger->shelves, ledger->shelves->next);

        ARRAY_FOREACH(entry, &shelf->recordings)
            free(entry->name);
        array_clear(&shelf->recordings);
        array_clear(&shelf->leftovers);
    }
    free(ledger);
}

/* Shelves are never taken off the list, and only ever put at its head. NULL without memory. */
static Shelf *shelf_of(Ledger *ledger, uid_t owner) {
    LOCK_SCOPE(&ledger->lock);

    for (Shelf *shelf = ledger->shelves; shelf; shelf = shelf->next)
        if (shelf->owner == owner)
            return shelf;

    Account *account = quota_account(ledger->quota, owner);
    Shelf *shelf = account ? malloc(sizeof(*shelf)) : NULL;
    if (!shelf)
        return NULL;

    *shelf = (Shelf){ledger->shelves, owner, .charge = charge_of(account, RESOURCE_STORE),
                     .sweeping = PTHREAD_MUTEX_INITIALIZER};
    return ledger->shelves = shelf;
}

static void recharge(Shelf *shelf) {
    charge_set(&shelf->charge, shelf->recording_bytes + shelf->image_bytes);
}

static DIR *open_shelf(const Ledger *ledger, uid_t owner, const char *below) {
    char path[48];

    snprintf(path, sizeof(path), "%u/%s", owner, below);
    return opendir_at(ledger->store_fd, path);
}

/* A file with several links is a binary, and counts among those. */
static uint64_t measure(int parent_fd, const char *name) {
    struct stat status;

    if (fstatat(parent_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;

    uint64_t bytes = (uint64_t)status.st_blocks * S_BLKSIZE;
    if (!S_ISDIR(status.st_mode))
        return status.st_nlink == 1 ? bytes : 0;

    _cleanup_(closedirp) DIR *dir = opendir_at(parent_fd, name);
    for (const char *child; dir && (child = dir_next(dir));)
        bytes += measure(dirfd(dir), child);
    return bytes;
}

static void set_image_bytes(Ledger *ledger, Shelf *shelf, uint64_t bytes) {
    LOCK_SCOPE(&ledger->lock);
    shelf->image_bytes = bytes;
    recharge(shelf);
}

/* Removes the binaries that nothing links to, and counts the others. */
static void sweep_images(Ledger *ledger, Shelf *shelf) {
    LOCK_SCOPE(&shelf->sweeping);
    _cleanup_(closedirp) DIR *images = open_shelf(ledger, shelf->owner, SHELF_IMAGES);
    struct stat status;
    uint64_t bytes = 0;

    if (!images)
        return;
    for (const char *name; (name = dir_next(images));)
        if (fstatat(dirfd(images), name, &status, 0) == 0 &&
            (status.st_nlink > 1 || unlinkat(dirfd(images), name, 0) < 0))
            bytes += (uint64_t)status.st_blocks * S_BLKSIZE;
    set_image_bytes(ledger, shelf, bytes);
}

static int insert(Ledger *ledger, Shelf *shelf, Entry entry) {
    LOCK_SCOPE(&ledger->lock);
    size_t place = ARRAY_COUNT_UP_TO(&shelf->recordings, made_ns, entry.made_ns);

    if (!entry.name || ARRAY_RESERVE(&shelf->recordings, 1) < 0) {
        free(entry.name);
        return -ENOMEM;
    }

    Entry *at = shelf->recordings.items + place;
    memmove(at + 1, at, (shelf->recordings.count++ - place) * sizeof(*at));
    *at = entry;
    shelf->recording_bytes += entry.bytes;
    recharge(shelf);
    return 0;
}

static Entry *find(const Shelf *shelf, const char *name) {
    ARRAY_FOREACH(entry, &shelf->recordings)
        if (streq(entry->name, name))
            return entry;
    return NULL;
}

/* The one of that name; or without a name the oldest, if it was made before that time. */
static Entry take(Ledger *ledger, Shelf *shelf, const char *name, int64_t before_ns) {
    LOCK_SCOPE(&ledger->lock);
    Entry *found = name                      ? find(shelf, name)
                   : shelf->recordings.count ? shelf->recordings.items
                                             : NULL;

    if (!found || found->made_ns >= before_ns)
        return (Entry){0};

    Entry entry = *found;
    ARRAY_REMOVE(&shelf->recordings, (size_t)(found - shelf->recordings.items), 1);
    shelf->recording_bytes -= entry.bytes;
    recharge(shelf);
    return entry;
}

void ledger_scrap(Ledger *ledger, uid_t owner, int shelf_fd, const char *draft) {
    Shelf *shelf = remove_tree_at(shelf_fd, draft) < 0 ? shelf_of(ledger, owner) : NULL;
    DraftName name;

    snprintf(name.text, sizeof(name.text), "%s", draft);
    LOCK_SCOPE(&ledger->lock);
    if (shelf)
        (void)ARRAY_PUSH(&shelf->leftovers, name);
}

static void scrap_leftovers(Ledger *ledger, Shelf *shelf, int shelf_fd) {
    pthread_mutex_lock(&ledger->lock);
    _cleanup_(array_clear) typeof(shelf->leftovers) leftovers = TAKE_STRUCT(shelf->leftovers);
    pthread_mutex_unlock(&ledger->lock);

    ARRAY_FOREACH(name, &leftovers)
        ledger_scrap(ledger, shelf->owner, shelf_fd, name->text);
}

/* It stops being a recording in one step, which must be on disk before any of its files go. */
static int discard(Ledger *ledger, Shelf *shelf, Entry entry, const char *why) {
    _cleanup_(closedirp) DIR *dir = open_shelf(ledger, shelf->owner, ".");
    DraftName doomed = store_name_draft();

    if ((!dir || renameat(dirfd(dir), entry.name, dirfd(dir), doomed.text) < 0) &&
        errno != ENOENT) {
        int r = negative_errno();

        insert(ledger, shelf, entry);
        return r;
    }
    if (dir) {
        fsync(dirfd(dir));
        ledger_scrap(ledger, shelf->owner, dirfd(dir), doomed.text);
    }
    sweep_images(ledger, shelf);
    log_about(&(LogSubject){"", 0, shelf->owner}, LOG_INFO, "removed %u/%s: %s", shelf->owner,
              entry.name, why);
    free(entry.name);
    return 0;
}

/* Without the reservations, which may yet come to nothing. */
static uint64_t stored_bytes(Ledger *ledger, const Shelf *shelf) {
    LOCK_SCOPE(&ledger->lock);
    return shelf->charge.amount;
}

/*
 * What the user's own limit demands. For the sake of the total, no more goes than the user has just
 * added: others can be over their share for a moment too.
 */
static uint64_t most_to_keep(Ledger *ledger, Shelf *shelf, uint64_t added) {
    Account *account = shelf->charge.account;
    uint64_t allowance = account_allowance(account, RESOURCE_STORE);
    LOCK_SCOPE(&ledger->lock);

    added += TAKE(shelf->new_bytes, 0);
    uint64_t earlier = shelf->charge.amount - MIN(shelf->charge.amount, added);
    return MAX(allowance, MIN(earlier, account_limit(account, RESOURCE_STORE)));
}

static void make_room(Ledger *ledger, Shelf *shelf, uint64_t added, int64_t before_ns) {
    uint64_t most = most_to_keep(ledger, shelf, added);

    while (stored_bytes(ledger, shelf) > most) {
        Entry oldest = take(ledger, shelf, NULL, before_ns);

        if (!oldest.name ||
            discard(ledger, shelf, oldest, "the store is at its limit (max-store-size)") < 0)
            return;
    }
}

int ledger_load_shelf(Ledger *ledger, uid_t owner) {
    _cleanup_(closedirp) DIR *dir = open_shelf(ledger, owner, ".");
    Shelf *shelf = shelf_of(ledger, owner);
    int64_t now = (int64_t)clock_ns(AGE_CLOCK), wall = (int64_t)clock_ns(CLOCK_REALTIME);
    struct stat status;

    if (!shelf)
        return -ENOMEM;
    for (const char *name; dir && (name = dir_next(dir));) {
        if (skip_prefix(name, SHELF_DRAFT_PREFIX) || skip_prefix(name, SHELF_HELD_PREFIX))
            remove_tree_at(dirfd(dir), name);
        if (*name == '.' || fstatat(dirfd(dir), name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            !S_ISDIR(status.st_mode))
            continue;

        int64_t age_ns =
            wall - (status.st_mtim.tv_sec * (int64_t)NS_PER_S + status.st_mtim.tv_nsec);
        if (insert(ledger, shelf,
                   (Entry){strdup(name), measure(dirfd(dir), name), now - MAX(age_ns, 0)}) < 0)
            return -ENOMEM;
    }
    sweep_images(ledger, shelf);
    return 0;
}

int ledger_reserve(Ledger *ledger, uid_t owner, Charge *charge, uint64_t bytes, Error *error) {
    Shelf *shelf = shelf_of(ledger, owner);
    if (!shelf)
        return error_oom(error);

    LOCK_SCOPE(&ledger->lock);
    *charge = (Charge){shelf->charge.account, RESOURCE_STORE, charge->amount};
    int r = charge_add_reclaiming(
        charge, bytes, shelf->charge.amount - MIN(shelf->held_bytes, shelf->image_bytes), error);
    return r < 0 ? error_set(error, r, "the recording does not fit in the store: %s", error->text)
                 : 0;
}

void ledger_add_recording(Ledger *ledger, uid_t owner, const char *name, Charge *reserved) {
    _cleanup_(closedirp) DIR *dir = open_shelf(ledger, owner, ".");
    Shelf *shelf = shelf_of(ledger, owner);
    Entry entry = {NULL, dir ? measure(dirfd(dir), name) : reserved->amount,
                   (int64_t)clock_ns(AGE_CLOCK)};

    charge_release(reserved);
    if (shelf && dir)
        scrap_leftovers(ledger, shelf, dirfd(dir));
    entry.name = shelf ? strdup(name) : NULL;
    if (shelf && insert(ledger, shelf, entry) >= 0)
        make_room(ledger, shelf, entry.bytes, entry.made_ns);
}

static void change_held(Ledger *ledger, Shelf *shelf, uint64_t more, uint64_t less) {
    LOCK_SCOPE(&ledger->lock);
    shelf->held_bytes += more - less;
    shelf->new_bytes += more;
}

/* The shelf is there, as it gave the reservation. */
void ledger_hold_image(Ledger *ledger, uid_t owner, Charge *reserved) {
    Shelf *shelf = shelf_of(ledger, owner);

    change_held(ledger, shelf, reserved->amount, 0);
    sweep_images(ledger, shelf);
    charge_release(reserved);
}

void ledger_make_room(Ledger *ledger, uid_t owner) {
    make_room(ledger, shelf_of(ledger, owner), 0, INT64_MAX);
}

int ledger_link_image(Ledger *ledger, uid_t owner, int shelf_fd, const char *shared,
                      const char *held) {
    LOCK_SCOPE(&shelf_of(ledger, owner)->sweeping);
    return linkat(shelf_fd, shared, shelf_fd, held, 0) < 0 ? negative_errno() : 0;
}

void ledger_release_image(Ledger *ledger, uid_t owner, uint64_t bytes) {
    Shelf *shelf = shelf_of(ledger, owner);

    change_held(ledger, shelf, 0, bytes);
    sweep_images(ledger, shelf);
}

static Shelf *first_shelf(Ledger *ledger) {
    LOCK_SCOPE(&ledger->lock);
    return ledger->shelves;
}

static Shelf *find_shelf(Ledger *ledger, uid_t owner) {
    Shelf *shelf = first_shelf(ledger);

    while (shelf && shelf->owner != owner)
        shelf = shelf->next;
    return shelf;
}

int ledger_remove(Ledger *ledger, uid_t owner, const char *name) {
    Shelf *shelf = find_shelf(ledger, owner);
    Entry entry = shelf ? take(ledger, shelf, name, INT64_MAX) : (Entry){0};

    return entry.name ? discard(ledger, shelf, entry, "on request") : -ENOENT;
}

uint64_t ledger_expire(Ledger *ledger) {
    int64_t cutoff_ns =
        (int64_t)clock_ns(AGE_CLOCK) - (int64_t)MIN(ledger->max_age_ns, INT64_MAX / 2);
    uint64_t wait_ns = ledger->max_age_ns;

    for (Shelf *shelf = first_shelf(ledger); shelf; shelf = shelf->next) {
        for (Entry old; (old = take(ledger, shelf, NULL, cutoff_ns)).name;)
            if (discard(ledger, shelf, old, "it is past max-recording-age") < 0)
                break;

        LOCK_SCOPE(&ledger->lock);
        if (shelf->recordings.count == 0)
            continue;

        /* One that is overdue could not be removed. */
        int64_t left_ns = shelf->recordings.items[0].made_ns - cutoff_ns;
        wait_ns = MIN(wait_ns, left_ns < 0 ? RETRY_NS : (uint64_t)left_ns);
    }
    return wait_ns;
}

bool ledger_holds(Ledger *ledger, uid_t owner, const char *name) {
    const Shelf *shelf = find_shelf(ledger, owner);
    LOCK_SCOPE(&ledger->lock);

    return shelf && find(shelf, name);
}

uint64_t ledger_bytes(Ledger *ledger, const Credentials *caller) {
    uint64_t bytes = 0;
    LOCK_SCOPE(&ledger->lock);

    for (const Shelf *shelf = ledger->shelves; shelf; shelf = shelf->next)
        if (credentials_cover(caller, shelf->owner))
            bytes += shelf->charge.amount;
    return bytes;
}

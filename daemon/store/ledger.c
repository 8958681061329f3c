#include "daemon/store/ledger.h"

#include <sys/stat.h>

#include "common/io.h"
#include "common/lock.h"
#include "common/text.h"
#include "daemon/base/log.h"
#include "daemon/store/store.h"

/* Setting the date must not expire recordings. */
#define AGE_CLOCK CLOCK_BOOTTIME

#define RETRY_NS (60 * NS_PER_S)

typedef struct Entry {
    char *name;
    uint64_t bytes; /* Without its binaries. */
    int64_t made_ns;
} Entry;

typedef struct User {
    struct User *next;
    uid_t owner;
    ARRAY(Entry) recordings; /* Oldest first. */
    uint64_t recording_bytes;
    uint64_t image_bytes;
    uint64_t held_bytes; /* Of the binaries that sessions need. */
    uint64_t new_bytes;  /* Added since room was last made. */
    Charge charge;
    ARRAY(DraftName) leftovers; /* Drafts whose removal failed, to be tried again. */
    pthread_mutex_t sweeping;   /* Keeps a sweep from removing a binary as it gains a link. */
} User;

struct Ledger {
    int store_fd;
    Quota *quota;
    uint64_t max_age_ns;
    pthread_mutex_t lock; /* Never held across a system call, as the loop takes it. */
    User *users;
};

int ledger_new(int store_fd, Quota *quota, uint64_t max_age_ns, Ledger **ret) {
    *ret = malloc(sizeof(**ret));
    if (!*ret)
        return -ENOMEM;

    **ret = (Ledger){store_fd, quota, max_age_ns, PTHREAD_MUTEX_INITIALIZER};
    return 0;
}

void ledger_free(Ledger *ledger) {
    while (ledger && ledger->users) {
        _cleanup_free_ User *user = TAKE(ledger->users, ledger->users->next);

        ARRAY_FOREACH(entry, &user->recordings)
            free(entry->name);
        array_clear(&user->recordings);
        array_clear(&user->leftovers);
    }
    free(ledger);
}

/* Finds or adds; NULL without memory. The list only grows at its head, so walks need no lock. */
static User *user_of(Ledger *ledger, uid_t owner) {
    LOCK_SCOPE(&ledger->lock);

    for (User *user = ledger->users; user; user = user->next)
        if (user->owner == owner)
            return user;

    Account *account = quota_account(ledger->quota, owner);
    User *user = account ? malloc(sizeof(*user)) : NULL;
    if (!user)
        return NULL;

    *user = (User){ledger->users, owner, .charge = charge_of(account, RESOURCE_STORE),
                   .sweeping = PTHREAD_MUTEX_INITIALIZER};
    return ledger->users = user;
}

static void recharge(User *user) {
    charge_set(&user->charge, user->recording_bytes + user->image_bytes);
}

static DIR *open_user_dir(const Ledger *ledger, uid_t owner, const char *below) {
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

static void set_image_bytes(Ledger *ledger, User *user, uint64_t bytes) {
    LOCK_SCOPE(&ledger->lock);
    user->image_bytes = bytes;
    recharge(user);
}

/* Removes the binaries that nothing links to, and counts the others. */
static void sweep_images(Ledger *ledger, User *user) {
    LOCK_SCOPE(&user->sweeping);
    _cleanup_(closedirp) DIR *images = open_user_dir(ledger, user->owner, STORE_IMAGES);
    struct stat status;
    uint64_t bytes = 0;

    if (!images)
        return;
    for (const char *name; (name = dir_next(images));)
        if (fstatat(dirfd(images), name, &status, 0) == 0 &&
            (status.st_nlink > 1 || unlinkat(dirfd(images), name, 0) < 0))
            bytes += (uint64_t)status.st_blocks * S_BLKSIZE;
    set_image_bytes(ledger, user, bytes);
}

static int insert(Ledger *ledger, User *user, Entry entry) {
    LOCK_SCOPE(&ledger->lock);
    size_t place = ARRAY_COUNT_UP_TO(&user->recordings, made_ns, entry.made_ns);

    if (!entry.name || ARRAY_RESERVE(&user->recordings, 1) < 0) {
        free(entry.name);
        return -ENOMEM;
    }

    Entry *at = user->recordings.items + place;
    memmove(at + 1, at, (user->recordings.count++ - place) * sizeof(*at));
    *at = entry;
    user->recording_bytes += entry.bytes;
    recharge(user);
    return 0;
}

static Entry *find(const User *user, const char *name) {
    ARRAY_FOREACH(entry, &user->recordings)
        if (streq(entry->name, name))
            return entry;
    return NULL;
}

/* Removes the named entry, or with NULL the oldest, provided it was made before `before_ns`. */
static Entry take(Ledger *ledger, User *user, const char *name, int64_t before_ns) {
    LOCK_SCOPE(&ledger->lock);
    Entry *found = name ? find(user, name) : user->recordings.count ? user->recordings.items : NULL;

    if (!found || found->made_ns >= before_ns)
        return (Entry){0};

    Entry entry = *found;
    ARRAY_REMOVE(&user->recordings, (size_t)(found - user->recordings.items), 1);
    user->recording_bytes -= entry.bytes;
    recharge(user);
    return entry;
}

void ledger_remove_draft(Ledger *ledger, uid_t owner, int user_fd, const char *draft) {
    User *user = remove_tree_at(user_fd, draft) < 0 ? user_of(ledger, owner) : NULL;
    DraftName name;

    snprintf(name.text, sizeof(name.text), "%s", draft);
    LOCK_SCOPE(&ledger->lock);
    if (user)
        (void)ARRAY_PUSH(&user->leftovers, name);
}

static void remove_leftovers(Ledger *ledger, User *user, int user_fd) {
    pthread_mutex_lock(&ledger->lock);
    _cleanup_(array_clear) typeof(user->leftovers) leftovers = TAKE_STRUCT(user->leftovers);
    pthread_mutex_unlock(&ledger->lock);

    ARRAY_FOREACH(name, &leftovers)
        ledger_remove_draft(ledger, user->owner, user_fd, name->text);
}

/* Renames it to a draft and syncs that first, so that a crash leaves no partial recording. */
static int discard(Ledger *ledger, User *user, Entry entry, const char *why) {
    _cleanup_(closedirp) DIR *dir = open_user_dir(ledger, user->owner, ".");
    DraftName doomed = store_name_draft();

    if ((!dir || renameat(dirfd(dir), entry.name, dirfd(dir), doomed.text) < 0) &&
        errno != ENOENT) {
        int r = negative_errno();

        insert(ledger, user, entry);
        return r;
    }
    if (dir) {
        fsync(dirfd(dir));
        ledger_remove_draft(ledger, user->owner, dirfd(dir), doomed.text);
    }
    sweep_images(ledger, user);
    log_about(&(LogSubject){"", 0, user->owner}, LOG_INFO, "removed %u/%s: %s", user->owner,
              entry.name, why);
    free(entry.name);
    return 0;
}

/* Without the reservations, which may yet come to nothing. */
static uint64_t stored_bytes(Ledger *ledger, const User *user) {
    LOCK_SCOPE(&ledger->lock);
    return user->charge.amount;
}

/*
 * The size to evict down to. The per-user limit always holds. For the daemon's total, a user loses
 * no more than they have just added, since the excess may be another user's write in progress.
 */
static uint64_t most_to_keep(Ledger *ledger, User *user, uint64_t added) {
    Account *account = user->charge.account;
    uint64_t allowance = account_allowance(account, RESOURCE_STORE);
    LOCK_SCOPE(&ledger->lock);

    added += TAKE(user->new_bytes, 0);
    uint64_t earlier = user->charge.amount - MIN(user->charge.amount, added);
    return MAX(allowance, MIN(earlier, account_limit(account, RESOURCE_STORE)));
}

static void make_room(Ledger *ledger, User *user, uint64_t added, int64_t before_ns) {
    uint64_t most = most_to_keep(ledger, user, added);

    while (stored_bytes(ledger, user) > most) {
        Entry oldest = take(ledger, user, NULL, before_ns);

        if (!oldest.name ||
            discard(ledger, user, oldest, "the store is at its limit (max-store-size)") < 0)
            return;
    }
}

int ledger_load_user(Ledger *ledger, uid_t owner) {
    _cleanup_(closedirp) DIR *dir = open_user_dir(ledger, owner, ".");
    User *user = user_of(ledger, owner);
    int64_t now = (int64_t)clock_ns(AGE_CLOCK), wall = (int64_t)clock_ns(CLOCK_REALTIME);
    struct stat status;

    if (!user)
        return -ENOMEM;
    for (const char *name; dir && (name = dir_next(dir));) {
        if (skip_prefix(name, STORE_DRAFT_PREFIX) || skip_prefix(name, STORE_HELD_PREFIX))
            remove_tree_at(dirfd(dir), name);
        if (*name == '.' || fstatat(dirfd(dir), name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            !S_ISDIR(status.st_mode))
            continue;

        int64_t age_ns =
            wall - (status.st_mtim.tv_sec * (int64_t)NS_PER_S + status.st_mtim.tv_nsec);
        if (insert(ledger, user,
                   (Entry){strdup(name), measure(dirfd(dir), name), now - MAX(age_ns, 0)}) < 0)
            return -ENOMEM;
    }
    sweep_images(ledger, user);
    return 0;
}

int ledger_reserve(Ledger *ledger, uid_t owner, Charge *charge, uint64_t bytes, Error *error) {
    User *user = user_of(ledger, owner);
    if (!user)
        return error_oom(error);

    LOCK_SCOPE(&ledger->lock);
    *charge = (Charge){user->charge.account, RESOURCE_STORE, charge->amount};
    int r = charge_add_reclaiming(
        charge, bytes, user->charge.amount - MIN(user->held_bytes, user->image_bytes), error);
    return r < 0 ? error_set(error, r, "the recording does not fit in the store: %s", error->text)
                 : 0;
}

void ledger_add_recording(Ledger *ledger, uid_t owner, const char *name, Charge *reserved) {
    _cleanup_(closedirp) DIR *dir = open_user_dir(ledger, owner, ".");
    User *user = user_of(ledger, owner);
    Entry entry = {NULL, dir ? measure(dirfd(dir), name) : reserved->amount,
                   (int64_t)clock_ns(AGE_CLOCK)};

    charge_release(reserved);
    if (user && dir)
        remove_leftovers(ledger, user, dirfd(dir));
    entry.name = user ? strdup(name) : NULL;
    if (user && insert(ledger, user, entry) >= 0)
        make_room(ledger, user, entry.bytes, entry.made_ns);
}

static void change_held(Ledger *ledger, User *user, uint64_t more, uint64_t less) {
    LOCK_SCOPE(&ledger->lock);
    user->held_bytes += more - less;
    user->new_bytes += more;
}

/* user_of() cannot fail: ledger_reserve() created the entry. */
void ledger_hold_image(Ledger *ledger, uid_t owner, Charge *reserved) {
    User *user = user_of(ledger, owner);

    change_held(ledger, user, reserved->amount, 0);
    sweep_images(ledger, user);
    charge_release(reserved);
}

void ledger_make_room(Ledger *ledger, uid_t owner) {
    make_room(ledger, user_of(ledger, owner), 0, INT64_MAX);
}

int ledger_link_image(Ledger *ledger, uid_t owner, int user_fd, const char *shared,
                      const char *held) {
    LOCK_SCOPE(&user_of(ledger, owner)->sweeping);
    return linkat(user_fd, shared, user_fd, held, 0) < 0 ? negative_errno() : 0;
}

void ledger_release_image(Ledger *ledger, uid_t owner, uint64_t bytes) {
    User *user = user_of(ledger, owner);

    change_held(ledger, user, 0, bytes);
    sweep_images(ledger, user);
}

static User *first_user(Ledger *ledger) {
    LOCK_SCOPE(&ledger->lock);
    return ledger->users;
}

static User *find_user(Ledger *ledger, uid_t owner) {
    User *user = first_user(ledger);

    while (user && user->owner != owner)
        user = user->next;
    return user;
}

int ledger_remove(Ledger *ledger, uid_t owner, const char *name) {
    User *user = find_user(ledger, owner);
    Entry entry = user ? take(ledger, user, name, INT64_MAX) : (Entry){0};

    return entry.name ? discard(ledger, user, entry, "on request") : -ENOENT;
}

uint64_t ledger_expire(Ledger *ledger) {
    int64_t cutoff_ns =
        (int64_t)clock_ns(AGE_CLOCK) - (int64_t)MIN(ledger->max_age_ns, INT64_MAX / 2);
    uint64_t wait_ns = ledger->max_age_ns;

    for (User *user = first_user(ledger); user; user = user->next) {
        for (Entry old; (old = take(ledger, user, NULL, cutoff_ns)).name;)
            if (discard(ledger, user, old, "it is past max-recording-age") < 0)
                break;

        LOCK_SCOPE(&ledger->lock);
        if (user->recordings.count == 0)
            continue;

        /* One that is overdue could not be removed. */
        int64_t left_ns = user->recordings.items[0].made_ns - cutoff_ns;
        wait_ns = MIN(wait_ns, left_ns < 0 ? RETRY_NS : (uint64_t)left_ns);
    }
    return wait_ns;
}

bool ledger_holds(Ledger *ledger, uid_t owner, const char *name) {
    const User *user = find_user(ledger, owner);
    LOCK_SCOPE(&ledger->lock);

    return user && find(user, name);
}

uint64_t ledger_bytes(Ledger *ledger, const Credentials *caller) {
    uint64_t bytes = 0;
    LOCK_SCOPE(&ledger->lock);

    for (const User *user = ledger->users; user; user = user->next)
        if (credentials_cover(caller, user->owner))
            bytes += user->charge.amount;
    return bytes;
}

#include "daemon/store/ledger.h"

#include <sys/stat.h>

#include "common/io.h"
#include "common/lock.h"
#include "common/text.h"
#include "daemon/base/log.h"
#include "daemon/store/store.h"
#include "daemon/store/user-dir.h"

#define RETRY_NS (60 * NS_PER_S)
#define PINNED_RETRY_NS NS_PER_S

/* A scan takes about 2 us a recording. Among many, one is reused for 20 times as long as it took.
 */
#define SCAN_REUSE_NS_EACH (40 * NS_PER_US)
enum { MANY_RECORDINGS = 1000 };

struct Ledger {
    int store_fd;
    Quota *quota;
    uint64_t max_age_ns;
    pthread_mutex_t lock;   /* To add to the list. */
    UserDir *_Atomic users; /* It only grows, at its head, so walks need no lock. */
};

int ledger_new(int store_fd, Quota *quota, uint64_t max_age_ns, Ledger **ret) {
    *ret = malloc(sizeof(**ret));
    if (!*ret)
        return -ENOMEM;

    **ret = (Ledger){store_fd, quota, max_age_ns, PTHREAD_MUTEX_INITIALIZER};
    return 0;
}

void ledger_free(Ledger *ledger) {
    for (UserDir *user = ledger ? ledger->users : NULL; user; free(TAKE(user, user->next))) {
        usage_clear(&user->usage);
        strings_clear(&user->leftovers);
    }
    free(ledger);
}

static UserDir *find_user(const Ledger *ledger, uid_t owner) {
    UserDir *user = ledger->users;

    while (user && user->owner != owner)
        user = user->next;
    return user;
}

/* NULL without memory. */
static UserDir *find_or_add_user(Ledger *ledger, uid_t owner) {
    LOCK_SCOPE(&ledger->lock);
    UserDir *user = find_user(ledger, owner);
    if (user)
        return user;

    Account *account = quota_account(ledger->quota, owner);
    if (!account || !(user = malloc(sizeof(*user))))
        return NULL;

    *user = (UserDir){ledger->users,
                      ledger->store_fd,
                      owner,
                      PTHREAD_MUTEX_INITIALIZER,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .charge = charge_of(account, RESOURCE_STORE)};
    ledger->users = user;
    return user;
}

int ledger_scan(Ledger *ledger, uid_t owner) {
    UserDir *user = find_or_add_user(ledger, owner);
    if (!user)
        return -ENOMEM;

    LOCK_SCOPE(&user->disk_lock);
    return user_dir_scan(user);
}

void ledger_scan_all(Ledger *ledger) {
    for (const UserDir *user = ledger->users; user; user = user->next)
        ledger_scan(ledger, user->owner);
}

static int scan_unless_fresh(UserDir *user) {
    LOCK_SCOPE(&user->disk_lock);
    size_t count = user->usage.recordings.count;

    if (count > MANY_RECORDINGS &&
        clock_ns(AGE_CLOCK) - user->scanned_ns < count * SCAN_REUSE_NS_EACH)
        return 0;
    return user_dir_scan(user);
}

/* Where the daemon's total is what limits a user, the others' directories matter too. */
static int check_against_disk(const Ledger *ledger, UserDir *user) {
    Account *account = user->charge.account;

    if (account_allowance(account, RESOURCE_STORE) < account_limit(account, RESOURCE_STORE))
        for (UserDir *other = ledger->users; other; other = other->next)
            if (other != user)
                scan_unless_fresh(other);
    return scan_unless_fresh(user);
}

void ledger_remove_draft(Ledger *ledger, uid_t owner, int user_fd, const char *draft) {
    UserDir *user = remove_tree_at(user_fd, draft) < 0 ? find_or_add_user(ledger, owner) : NULL;
    if (!user)
        return;

    LOCK_SCOPE(&user->lock);
    strings_add(&user->leftovers, "%s", draft);
}

static void remove_leftovers(Ledger *ledger, UserDir *user, int user_fd) {
    pthread_mutex_lock(&user->lock);
    _cleanup_(strings_clear) Strings leftovers = TAKE_STRUCT(user->leftovers);
    pthread_mutex_unlock(&user->lock);

    ARRAY_FOREACH(name, &leftovers)
        ledger_remove_draft(ledger, user->owner, user_fd, *name);
}

/* Which recording to remove: the named one, or else the oldest unpinned one that fits the rest. */
typedef struct Removal {
    const char *why;
    const char *name;
    int64_t made_before_ns;
    int64_t while_over_bytes;
} Removal;

static StoredRecording *choose(UserDir *user, const Removal *removal) {
    LOCK_SCOPE(&user->lock);

    if (removal->name)
        return usage_find(&user->usage, removal->name);

    StoredRecording *oldest = usage_oldest_unpinned(&user->usage);
    return oldest && oldest->made_ns < removal->made_before_ns &&
                   (int64_t)user->usage.bytes > removal->while_over_bytes
               ? oldest
               : NULL;
}

/* Returns 0 if there is nothing to remove. */
static int turn_into_draft(UserDir *user, const Removal *removal, const DraftName *draft) {
    LOCK_SCOPE(&user->disk_lock);
    StoredRecording *recording = choose(user, removal);
    if (!recording)
        return 0;

    if (renameat(user->store_fd, user_dir_path(user, recording->name).text, user->store_fd,
                 user_dir_path(user, draft->text).text) == 0)
        log_about(&(LogSubject){"", 0, user->owner}, LOG_INFO, "removed %u/%s: %s", user->owner,
                  recording->name, removal->why);
    else if (errno != ENOENT)
        return negative_errno();

    pthread_mutex_lock(&user->lock);
    usage_remove(&user->usage, recording);
    pthread_mutex_unlock(&user->lock);
    user_dir_settle(user);
    return 1;
}

/* The rename is synced before any file goes, so that a crash leaves no partial recording. */
static int remove_one(Ledger *ledger, UserDir *user, const Removal *removal) {
    _cleanup_(closedirp) DIR *dir = opendir_at(user->store_fd, user_dir_path(user, ".").text);
    if (!dir)
        return errno == ENOENT ? 0 : negative_errno();

    DraftName draft = store_name_draft();
    int r = turn_into_draft(user, removal, &draft);
    if (r > 0) {
        fsync(dirfd(dir));
        ledger_remove_draft(ledger, user->owner, dirfd(dir), draft.text);
    }
    return r;
}

/*
 * The size to evict down to. The per-user limit always holds. For the daemon's total, a user loses
 * no more than they have just added, since the excess may be another user's write in progress.
 */
static int64_t most_to_keep(UserDir *user, uint64_t added) {
    Account *account = user->charge.account;
    uint64_t allowance = account_allowance(account, RESOURCE_STORE);
    LOCK_SCOPE(&user->lock);
    uint64_t earlier = user->usage.bytes - MIN(user->usage.bytes, added);
    uint64_t most = MAX(allowance, MIN(earlier, account_limit(account, RESOURCE_STORE)));

    return (int64_t)MIN(most, INT64_MAX);
}

static void make_room(Ledger *ledger, UserDir *user, uint64_t added) {
    pthread_mutex_lock(&user->lock);
    added += TAKE(user->new_bytes, 0);
    pthread_mutex_unlock(&user->lock);

    Removal eviction = {"the store is at its limit (max-store-size)", .made_before_ns = INT64_MAX,
                        .while_over_bytes = most_to_keep(user, added)};
    if (!choose(user, &eviction) || check_against_disk(ledger, user) < 0)
        return;

    eviction.while_over_bytes = most_to_keep(user, added);
    while (remove_one(ledger, user, &eviction) > 0)
        continue;
}

static int try_to_reserve(UserDir *user, Charge *charge, uint64_t bytes, Error *error) {
    LOCK_SCOPE(&user->lock);

    *charge = (Charge){user->charge.account, RESOURCE_STORE, charge->amount};
    charge_set(&user->charge, user->usage.bytes);
    int r =
        charge_add_reclaiming(charge, bytes, user->usage.bytes - user->usage.pinned_bytes, error);
    if (r >= 0)
        return 0;

    size_t pinned = 0;
    ARRAY_FOREACH(recording, &user->usage.recordings)
        pinned += recording->pins > 0;
    if (pinned == 0)
        return error_set(error, r, "the recording does not fit in the store: %s", error->text);
    return error_set(error, r,
                     "the recording does not fit in the store beside %zu that are being returned "
                     "or await after-recording: %s",
                     pinned, error->text);
}

int ledger_reserve(Ledger *ledger, uid_t owner, Charge *charge, uint64_t bytes, Error *error) {
    UserDir *user = find_or_add_user(ledger, owner);
    if (!user)
        return error_oom(error);
    if (try_to_reserve(user, charge, bytes, error) >= 0)
        return 0;

    check_against_disk(ledger, user);
    return try_to_reserve(user, charge, bytes, error);
}

static int rename_and_count(UserDir *user, int user_fd, const char *draft,
                            StoredRecording *recording, Charge *reserved) {
    LOCK_SCOPE(&user->disk_lock);
    struct stat status;

    /* A recording is never an empty directory, so this cannot replace one. */
    if (renameat(user_fd, draft, user_fd, recording->name) < 0)
        return errno == ENOTEMPTY ? -EEXIST : negative_errno();
    if (fstatat(user_fd, recording->name, &status, 0) == 0) {
        recording->inode = status.st_ino;
        recording->changed_ns = timespec_ns(status.st_ctim);
    }
    recording->made_ns = (int64_t)clock_ns(AGE_CLOCK);

    pthread_mutex_lock(&user->lock);
    int r = usage_add(&user->usage, recording);
    charge_set(&user->charge, user->usage.bytes);
    charge_release(reserved);
    pthread_mutex_unlock(&user->lock);
    return r;
}

int ledger_commit(Ledger *ledger, uid_t owner, int user_fd, const char *draft, const char *name,
                  Charge *reserved) {
    _cleanup_(stored_recording_clear) StoredRecording recording = {strdup(name), .pins = 1};
    UserDir *user = find_or_add_user(ledger, owner);

    int r =
        user && recording.name ? footprint_measure(user_fd, draft, &recording.footprint) : -ENOMEM;
    uint64_t added = recording.footprint.own_bytes;
    if (r >= 0)
        r = rename_and_count(user, user_fd, draft, &recording, reserved);
    if (r < 0)
        return r;

    if (fsync(user_fd) < 0) {
        r = negative_errno();
        ledger_unpin(ledger, owner, name);
        return r;
    }
    remove_leftovers(ledger, user, user_fd);
    make_room(ledger, user, added);
    return 0;
}

/* In these three, find_user() cannot fail: ledger_reserve() has added the user. */
int ledger_hold_image(Ledger *ledger, uid_t owner, FileSize file, const ImageName *name,
                      Charge *reserved) {
    UserDir *user = find_user(ledger, owner);
    LOCK_SCOPE(&user->lock);
    uint64_t before = user->usage.bytes;

    int r = usage_hold_image(&user->usage, file);
    usage_name_image(&user->usage, file.inode, name);
    user->new_bytes += user->usage.bytes - MIN(user->usage.bytes, before);
    charge_set(&user->charge, user->usage.bytes);
    charge_release(reserved);
    return r;
}

void ledger_release_image(Ledger *ledger, uid_t owner, uint64_t inode) {
    UserDir *user = find_user(ledger, owner);

    pthread_mutex_lock(&user->lock);
    usage_release_image(&user->usage, inode);
    pthread_mutex_unlock(&user->lock);
    user_dir_settle(user);
}

void ledger_make_room(Ledger *ledger, uid_t owner) {
    make_room(ledger, find_user(ledger, owner), 0);
}

/* Only a name that the ledger lacks needs a scan, so that removing many takes linear time. */
int ledger_remove(Ledger *ledger, uid_t owner, const char *name) {
    UserDir *user = find_user(ledger, owner);
    Removal removal = {"on request", name};

    if (!user || faccessat(user->store_fd, user_dir_path(user, name).text, F_OK, 0) < 0)
        return -ENOENT;

    int r = choose(user, &removal) ? 0 : ledger_scan(ledger, owner);
    if (r >= 0)
        r = remove_one(ledger, user, &removal) ?: -ENOENT;
    return MIN(r, 0);
}

static uint64_t time_to_next_expiry(UserDir *user, int64_t cutoff_ns) {
    LOCK_SCOPE(&user->lock);
    if (user->usage.recordings.count == 0)
        return UINT64_MAX;

    /* One that is overdue is pinned, or could not be removed. */
    const StoredRecording *oldest = user->usage.recordings.items;
    if (oldest->made_ns < cutoff_ns)
        return oldest->pins > 0 ? PINNED_RETRY_NS : RETRY_NS;
    return (uint64_t)(oldest->made_ns - cutoff_ns);
}

uint64_t ledger_expire(Ledger *ledger) {
    int64_t cutoff_ns =
        (int64_t)clock_ns(AGE_CLOCK) - (int64_t)MIN(ledger->max_age_ns, INT64_MAX / 2);
    Removal expiry = {"it is past max-recording-age", .made_before_ns = cutoff_ns,
                      .while_over_bytes = -1};
    uint64_t wait_ns = ledger->max_age_ns;

    for (UserDir *user = ledger->users; user; user = user->next) {
        int r = ledger_scan(ledger, user->owner);

        while (r >= 0 && (r = remove_one(ledger, user, &expiry)) > 0)
            continue;

        uint64_t next_ns = time_to_next_expiry(user, cutoff_ns);
        wait_ns = MIN(wait_ns, next_ns);
    }
    return wait_ns;
}

static void change_pins(Ledger *ledger, uid_t owner, const char *name, int change) {
    UserDir *user = find_user(ledger, owner);
    if (!user)
        return;

    LOCK_SCOPE(&user->lock);
    StoredRecording *recording = usage_find(&user->usage, name);
    if (recording)
        usage_set_pins(&user->usage, recording, (unsigned)MAX((int)recording->pins + change, 0));
}

void ledger_pin(Ledger *ledger, uid_t owner, const char *name) {
    change_pins(ledger, owner, name, 1);
}

void ledger_unpin(Ledger *ledger, uid_t owner, const char *name) {
    change_pins(ledger, owner, name, -1);
}

uint64_t ledger_bytes(Ledger *ledger, const Credentials *caller) {
    uint64_t bytes = 0;

    for (UserDir *user = ledger->users; user; user = user->next) {
        LOCK_SCOPE(&user->lock);
        bytes += credentials_cover(caller, user->owner) ? user->usage.bytes : 0;
    }
    return bytes;
}

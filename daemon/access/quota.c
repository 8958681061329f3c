#include "daemon/access/quota.h"

#include <inttypes.h>

#include "common/hash.h"
#include "common/lock.h"
#include "common/quantity.h"

enum { ROOTS_SHARE = 8 };

struct Account {
    Quota *quota;
    uint64_t uid;
    uint64_t used[RESOURCE_COUNT];
    UT_hash_handle hh;
};

struct Quota {
    Limit limits[RESOURCE_COUNT];
    pthread_mutex_t lock;
    uint64_t used[RESOURCE_COUNT];
    uint64_t used_by_root[RESOURCE_COUNT];
    Account *accounts;
};

int quota_new(const Limit *limits, Quota **ret) {
    Quota *quota = malloc(sizeof(*quota));
    if (!quota)
        return -ENOMEM;

    *quota = (Quota){.lock = PTHREAD_MUTEX_INITIALIZER};
    memcpy(quota->limits, limits, sizeof(quota->limits));
    *ret = quota;
    return 0;
}

void quota_free(Quota *quota) {
    Account *account = quota ? quota->accounts : NULL;

    if (quota)
        HASH_CLEAR(hh, quota->accounts);
    while (account)
        free(TAKE(account, account->hh.next));
    free(quota);
}

Account *quota_account(Quota *quota, uid_t uid) {
    uint64_t key = uid;
    Account *account;
    LOCK_SCOPE(&quota->lock);

    HASH_FIND(hh, quota->accounts, &key, sizeof(key), account);
    if (account)
        return account;

    _cleanup_free_ Account *added = malloc(sizeof(*added));
    if (!added)
        return NULL;

    *added = (Account){quota, key};
    HASH_ADD(hh, quota->accounts, uid, sizeof(key), added);
    return HASH_WAS_ADDED(added) ? TAKE_PTR(added) : NULL;
}

uid_t account_uid(const Account *account) {
    return (uid_t)account->uid;
}

uint64_t account_used(Account *account, Resource resource) {
    LOCK_SCOPE(&account->quota->lock);
    return account->used[resource];
}

uint64_t account_limit(const Account *account, Resource resource) {
    return account->quota->limits[resource].per_user;
}

/* A daemon without root has one user, and nobody to keep a share for. */
static uint64_t share_of_total(const Account *account, Resource resource) {
    const Quota *quota = account->quota;
    uint64_t total = quota->limits[resource].total;
    uint64_t others = quota->used[resource] - account->used[resource];
    uint64_t reserve = account->uid == 0 || geteuid() != 0 ? 0 : total / ROOTS_SHARE;

    others += reserve - MIN(reserve, quota->used_by_root[resource]);
    return total - MIN(total, others);
}

uint64_t account_allowance(Account *account, Resource resource) {
    LOCK_SCOPE(&account->quota->lock);
    uint64_t share = share_of_total(account, resource);

    return MIN(share, account_limit(account, resource));
}

static void change(Charge *charge, uint64_t amount) {
    Account *account = charge->account;
    uint64_t difference = amount - TAKE(charge->amount, amount); /* Wraps for a refund. */

    account->used[charge->resource] += difference;
    account->quota->used[charge->resource] += difference;
    if (account->uid == 0)
        account->quota->used_by_root[charge->resource] += difference;
}

static QuantityText format_count(uint64_t count) {
    QuantityText result;

    snprintf(result.text, sizeof(result.text), "%" PRIu64, count);
    return result;
}

#define DESCRIBE(resource, key, unit) [resource] = {key, format_##unit},

static int refuse(Resource resource, bool per_user, uint64_t limit, Error *error) {
    static const struct {
        const char *key;
        QuantityText (*format)(uint64_t);
    } types[] = {RESOURCE_TABLE(DESCRIBE)};

    return error_set(error, -EDQUOT, "%s limit is reached (%s%s = %s in pttraced.conf)",
                     per_user ? "your" : "the daemon's", types[resource].key,
                     per_user ? "-per-user" : "", types[resource].format(limit).text);
}

int charge_add_reclaiming(Charge *charge, uint64_t amount, uint64_t reclaimable, Error *error) {
    Account *account = charge->account;
    if (!account)
        return 0;

    const Limit *limit = &account->quota->limits[charge->resource];
    LOCK_SCOPE(&account->quota->lock);
    uint64_t used = account->used[charge->resource];
    uint64_t wanted = used - MIN(used, reclaimable) + amount;

    if (wanted > limit->per_user)
        return refuse(charge->resource, true, limit->per_user, error);
    if (wanted > share_of_total(account, charge->resource))
        return refuse(charge->resource, false, limit->total, error);

    change(charge, charge->amount + amount);
    return 0;
}

int charge_add(Charge *charge, uint64_t amount, Error *error) {
    return charge_add_reclaiming(charge, amount, 0, error);
}

void charge_set(Charge *charge, uint64_t amount) {
    if (!charge->account)
        return;

    LOCK_SCOPE(&charge->account->quota->lock);
    change(charge, amount);
}

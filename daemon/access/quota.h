/*
 * What each user holds of the daemon's resources. Charge first, then allocate. Any thread may.
 *
 * One user can have many uids, so an eighth of each total is kept for root.
 */
#pragma once

#include <sys/types.h>

#include "daemon/base/limits.h"

typedef struct Quota Quota;
typedef struct Account Account;

/* `limits` has one for each resource, and is copied. */
int quota_new(const Limit *limits, Quota **ret);
void quota_free(Quota *quota);

/* It lives as long as the Quota. NULL without memory. */
Account *quota_account(Quota *quota, uid_t uid);

uid_t account_uid(const Account *account);
uint64_t account_used(Account *account, Resource resource);
uint64_t account_limit(const Account *account, Resource resource);

/* The most that the user could hold, given what the others hold now. */
uint64_t account_allowance(Account *account, Resource resource);

/* A zeroed one holds nothing. */
typedef struct Charge {
    Account *account;
    Resource resource;
    uint64_t amount;
} Charge;

static inline Charge charge_of(Account *account, Resource resource) {
    return (Charge){account, resource};
}

/* -EDQUOT, with the setting's name, past a limit. Without an account, everything is free. */
int charge_add(Charge *charge, uint64_t amount, Error *error);

/* For what is already there, or was allowed for some other way. */
void charge_set(Charge *charge, uint64_t amount);

/* As charge_add(), but as if the user had already given up `reclaimable` of what they hold. */
int charge_add_reclaiming(Charge *charge, uint64_t amount, uint64_t reclaimable, Error *error);

static inline void charge_release(Charge *charge) {
    charge_set(charge, 0);
}

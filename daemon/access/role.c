#include "daemon/access/role.h"

#include <pwd.h>

#include "common/quantity.h"

#define USUAL_ALERTS_USER "pttrace-alerts"

int role_find_alerts_user(const char *name, uid_t *ret, Error *error) {
    const struct passwd *account = getpwnam(name ?: USUAL_ALERTS_USER);
    uint64_t uid = account ? account->pw_uid : NO_ALERTS_USER;

    if (!account && name && parse_number(name, 0, NO_ALERTS_USER - 1, &uid, error) < 0)
        return error_set(error, -ENOENT, "alerts-user: there is no user '%s'", name);
    *ret = (uid_t)uid;
    return 0;
}

/* The daemon's own user keeps every right, whatever the configuration calls it. */
Role role_of_caller(const Credentials *caller, uid_t alerts_user) {
    return caller->uid == alerts_user && caller->uid != geteuid() ? ROLE_ALERTS : ROLE_USER;
}

bool role_has(Role role, Right right) {
    static const unsigned rights[] = {
        [ROLE_USER] = RIGHT_CONNECT | RIGHT_COUNTERS | RIGHT_TRIGGER | RIGHT_RECORD,
        [ROLE_ALERTS] = RIGHT_CONNECT | RIGHT_COUNTERS | RIGHT_TRIGGER,
    };

    return rights[role] & right;
}

const Credentials *role_reach(Role role, const Credentials *caller) {
    static const Credentials root = {.uid = 0};

    return role == ROLE_ALERTS ? &root : caller;
}

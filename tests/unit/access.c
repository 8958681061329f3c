/* Checks that must refuse when they cannot be made. */
#include <sys/pidfd.h>
#include <sys/resource.h>

#include "daemon/access/target.h"
#include "tests/support/support.h"

SUITE(access_checks);

Test(access_checks, a_caller_whose_pid_has_gone_to_another_is_refused) {
    Child *gone = child_start(ARGV("true"));
    _cleanup_close_ int gone_fd = pidfd_open(gone->pid, 0), own_fd = pidfd_open(getpid(), 0);
    Error error;

    ok(child_finish(gone));
    cr_assert_eq(credentials_check_namespaces(&(Peer){getpid(), own_fd}, &error), 0);
    cr_assert_eq(credentials_check_namespaces(&(Peer){getpid(), gone_fd}, &error), -EACCES);
}

Test(access_checks, only_root_may_record_if_suid_dumpable_cannot_be_read) {
    struct rlimit usual;
    Error error;

    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max});
    int for_root = target_check_host(&(Credentials){0}, &error);
    int for_user = target_check_host(&(Credentials){1001}, &error);
    setrlimit(RLIMIT_NOFILE, &usual);

    cr_assert_eq(for_root, 0);
    cr_assert_lt(for_user, 0);
    assert_contains(error.text, "cannot read fs.suid_dumpable");
}

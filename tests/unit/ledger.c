#include <sys/stat.h>

#include "common/io.h"
#include "daemon/store/store.h"
#include "tests/support/support.h"

SUITE(ledger);

enum { ALICE = 1001, BOB = 1002 };

static Store store;
static Quota *quota;

static void close_store(_unused_ void *unused) {
    store_close(&store);
    quota_free(TAKE_PTR(quota));
}

static void open_store(uint64_t per_user, uint64_t max_age_ns) {
    Limit limits[RESOURCE_COUNT] = {[RESOURCE_STORE] = {GIB, per_user}};
    Error error;

    at_teardown(close_store, &store);
    cr_assert_eq(quota_new(limits, &quota), 0);
    cr_assert_eq(store_open(scratch("store"), &store, &error), 0, "%s", error.text);
    cr_assert_eq(store_load(&store, quota, max_age_ns, &error), 0, "%s", error.text);
}

static char *path_of(uid_t owner, const char *name) {
    return scratch(format("store/%u/%s", owner, name));
}

static bool is_on_disk(uid_t owner, const char *name) {
    return access(path_of(owner, name), F_OK) == 0;
}

static void write_recording(uid_t owner, const char *name, size_t size) {
    cr_assert_eq(make_directories(path_of(owner, name), 0700), 0);
    ok(run("dd", "if=/dev/urandom", format("of=%s/manifest.json", path_of(owner, name)), "count=1",
           format("bs=%zu", size), "iflag=fullblock"));
}

static int add_pinned(uid_t owner, const char *name, size_t size) {
    Charge reserved = {0};
    Error error;

    int r = ledger_reserve(store.ledger, owner, &reserved, size, &error);
    if (r < 0)
        return r;

    write_recording(owner, STORE_DRAFT_PREFIX "test", size);
    _cleanup_close_ int fd = open(path_of(owner, ""), O_RDONLY | O_CLOEXEC);
    return ledger_commit(store.ledger, owner, fd, STORE_DRAFT_PREFIX "test", name, &reserved);
}

static int add_recording(uid_t owner, const char *name, size_t size) {
    int r = add_pinned(owner, name, size);

    ledger_unpin(store.ledger, owner, name);
    return r;
}

/* Rounded down, which leaves out the directories. */
static uint64_t used_mib(uid_t owner) {
    return ledger_bytes(store.ledger, &(Credentials){.uid = owner}) / MIB;
}

Test(ledger, evicts_the_oldest_and_only_of_the_user_who_adds) {
    open_store(7 * MIB / 2, UINT64_MAX);
    cr_assert_eq(add_recording(BOB, "oldest", MIB), 0);
    for (int i = 0; i < 5; i++)
        cr_assert_eq(add_recording(ALICE, format("%d", i), MIB), 0);

    for (int i = 0; i < 5; i++)
        cr_assert_eq(is_on_disk(ALICE, format("%d", i)), i >= 2);
    cr_assert(is_on_disk(BOB, "oldest"));
    cr_assert_eq(used_mib(ALICE), 3);
    cr_assert_eq(used_mib(BOB), 1);
}

Test(ledger, a_recording_that_cannot_fit_evicts_nothing) {
    open_store(2 * MIB, UINT64_MAX);
    cr_assert_eq(add_recording(ALICE, "small", MIB), 0);
    cr_assert_eq(add_recording(ALICE, "large", 3 * MIB), -EDQUOT);
    cr_assert(is_on_disk(ALICE, "small"));
    cr_assert_eq(used_mib(ALICE), 1);
}

Test(ledger, reservations_count_against_each_other_until_released) {
    Charge first = {0}, second = {0};
    Error error;

    open_store(3 * MIB, UINT64_MAX);
    cr_assert_eq(ledger_reserve(store.ledger, ALICE, &first, 2 * MIB, &error), 0);
    cr_assert_eq(ledger_reserve(store.ledger, ALICE, &second, 2 * MIB, &error), -EDQUOT);
    assert_contains(error.text, "max-store-size-per-user = 3 MiB");
    charge_release(&first);
    cr_assert_eq(ledger_reserve(store.ledger, ALICE, &second, 2 * MIB, &error), 0);
}

Test(ledger, loading_counts_recordings_and_removes_drafts) {
    write_recording(ALICE, "kept", MIB);
    write_recording(ALICE, STORE_DRAFT_PREFIX "7", MIB);
    open_store(GIB, UINT64_MAX);

    cr_assert(is_on_disk(ALICE, "kept"));
    cr_assert_not(is_on_disk(ALICE, STORE_DRAFT_PREFIX "7"));
    cr_assert_eq(used_mib(ALICE), 1);
}

Test(ledger, removes_only_from_the_user_named) {
    open_store(GIB, UINT64_MAX);
    cr_assert_eq(add_recording(ALICE, "one", MIB), 0);
    cr_assert_eq(ledger_remove(store.ledger, BOB, "one"), -ENOENT);
    cr_assert_eq(ledger_remove(store.ledger, ALICE, "one"), 0);
    cr_assert_eq(ledger_remove(store.ledger, ALICE, "one"), -ENOENT);
    cr_assert_not(is_on_disk(ALICE, "one"));
    cr_assert_eq(used_mib(ALICE), 0);
}

Test(ledger, a_pinned_recording_is_not_evicted_and_leaves_less_room) {
    open_store(5 * MIB / 2, UINT64_MAX);
    cr_assert_eq(add_pinned(ALICE, "oldest", MIB), 0);
    cr_assert_eq(add_recording(ALICE, "unpinned", MIB), 0);
    cr_assert_eq(add_pinned(ALICE, "newest", MIB), 0);
    cr_assert(is_on_disk(ALICE, "oldest") && !is_on_disk(ALICE, "unpinned"));
    cr_assert_eq(add_recording(ALICE, "last", MIB), -EDQUOT);

    ledger_unpin(store.ledger, ALICE, "oldest");
    cr_assert_eq(add_recording(ALICE, "last", MIB), 0);
    cr_assert(!is_on_disk(ALICE, "oldest") && is_on_disk(ALICE, "newest"));
}

Test(ledger, a_pinned_recording_does_not_expire) {
    open_store(GIB, 1);
    cr_assert_eq(add_pinned(ALICE, "one", KIB), 0);
    ledger_expire(store.ledger);
    cr_assert(is_on_disk(ALICE, "one"));
    ledger_unpin(store.ledger, ALICE, "one");
    ledger_expire(store.ledger);
    cr_assert_not(is_on_disk(ALICE, "one"));
}

Test(ledger, what_was_deleted_by_hand_causes_no_eviction_and_no_refusal) {
    open_store(7 * MIB / 2, UINT64_MAX);
    cr_assert_eq(add_recording(ALICE, "oldest", MIB), 0);
    cr_assert_eq(add_recording(ALICE, "moved", 2 * MIB), 0);
    ok(run("mv", path_of(ALICE, "moved"), scratch("")));
    cr_assert_eq(add_pinned(ALICE, "deleted", 2 * MIB), 0);
    ok(run("rm", "-r", path_of(ALICE, "deleted")));
    cr_assert_eq(add_recording(ALICE, "newest", 2 * MIB), 0);

    cr_assert(is_on_disk(ALICE, "oldest"));
    cr_assert_eq(used_mib(ALICE), 3);
}

Test(ledger, a_scan_counts_linked_files_once_and_ignores_other_directories) {
    open_store(GIB, UINT64_MAX);
    cr_assert_eq(add_recording(ALICE, "one", 2 * MIB), 0);
    ok(run("cp", "-al", path_of(ALICE, "one"), path_of(ALICE, "linked")));
    ok(run("cp", "-a", path_of(ALICE, "one"), path_of(ALICE, "copied")));
    ok(run("mkdir", path_of(ALICE, "notes")));
    ok(run("cp", path_of(ALICE, "one/manifest.json"), path_of(ALICE, "notes/text")));
    cr_assert_eq(ledger_scan(store.ledger, ALICE), 0);
    cr_assert_eq(used_mib(ALICE), 4);

    cr_assert_eq(ledger_remove(store.ledger, ALICE, "notes"), -ENOENT);
    cr_assert_eq(ledger_remove(store.ledger, ALICE, "one"), 0);
    cr_assert_eq(used_mib(ALICE), 4);
    cr_assert_eq(ledger_remove(store.ledger, ALICE, "linked"), 0);
    cr_assert_eq(used_mib(ALICE), 2);
}

Test(ledger, expires_by_age_and_says_when_the_next_is_due) {
    write_recording(ALICE, "old", KIB);
    write_recording(ALICE, "younger", KIB);
    ok(run("touch", "-d", "90 minutes ago", path_of(ALICE, "old")));
    ok(run("touch", "-d", "40 minutes ago", path_of(ALICE, "younger")));
    open_store(GIB, 3600 * NS_PER_S);

    uint64_t wait_s = ledger_expire(store.ledger) / NS_PER_S;
    cr_assert(wait_s > 18 * 60 && wait_s <= 20 * 60);
    cr_assert_not(is_on_disk(ALICE, "old"));
    cr_assert(is_on_disk(ALICE, "younger"));
}

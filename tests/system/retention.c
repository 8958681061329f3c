/* Recordings go by size, by age and on request, and their binaries with the last of them. */
#include <signal.h>

#include "tests/support/puppet.h"
#include "tests/system/stored.h"

SUITE(retention);

#define SMALL "--engine=sample", "--buffer=64K"

/* The puppet, as a binary that is so much larger. */
static Child *start_padded(const char *name, uint64_t padding) {
    ok(run("cp", program("puppet"), scratch(name)));
    ok(run("truncate", "-s", format("+%zu", padding), scratch(name)));
    return target_start(ARGV(scratch(name)));
}

static char *record_once(Child *target) {
    const char *session = attach(target, SMALL);
    char *recording = snapshot(session);

    ok(ptctl("stop", session));
    return recording;
}

static Child *restart(Child *daemon, const char *configuration) {
    kill(daemon->pid, SIGTERM);
    ok(child_finish(daemon));
    return daemon_start(configuration);
}

/* Returns the limit: what the store holds now, and `spare`. */
static uint64_t restart_with_room(Child *daemon, const char *key, uint64_t spare) {
    uint64_t limit = stored_bytes() + spare;

    restart(daemon, format("%s = %zu", key, limit));
    return limit;
}

Test(retention, by_size_takes_the_oldest_first) {
    enum { COUNT = 16, OVERHEAD_BYTES = 16 * KIB /* STORE/UID and its .images. */ };
    Child *daemon = daemon_start(NULL);
    const char *session = attach(puppet_start(), SMALL), *recordings[COUNT] = {snapshot(session)};
    uint64_t limit = restart_with_room(daemon, "max-store-size", 256 * KIB);

    for (size_t i = 1; i < COUNT; i++) {
        recordings[i] = snapshot(session);
        cr_assert_leq(stored_bytes(), limit + OVERHEAD_BYTES);
    }

    size_t kept = stored_count("*");
    cr_assert(kept > 2 && kept < COUNT, "%zu are kept", kept);
    for (size_t i = COUNT - kept; i < COUNT; i++)
        assert_whole(recordings[i]);
}

Test(retention, by_size_frees_the_binaries_of_what_it_removes) {
    Child *daemon = daemon_start(NULL);
    const char *old = record_once(start_padded("old", 2 * MIB));
    size_t images = stored_count(".images/*");

    restart_with_room(daemon, "max-store-size-per-user", MIB);
    assert_whole(record_once(start_padded("new", 2 * MIB + 1)));
    cr_assert_not(exists(old));
    cr_assert_eq(stored_count(".images/*"), images);
}

Test(retention, a_recording_that_cannot_fit_removes_nothing) {
    Child *daemon = daemon_start(NULL), *small = puppet_start();
    const char *first = record_once(small), *second = record_once(small);

    restart_with_room(daemon, "max-store-size-per-user", 256 * KIB);
    const char *session = attach(start_padded("large", 8 * MIB), SMALL);
    assert_refused(ptctl("snapshot", session), 1, "max-store-size-per-user");
    assert_whole(first);
    assert_whole(second);
    cr_assert_eq(stored_count(".draft-*"), 0);

    ok(ptctl("stop", session));
    assert_whole(record_once(small));
}

Test(retention, by_age_needs_no_request) {
    daemon_start("max-recording-age = 300ms");
    const char *recording = record_once(puppet_start());

    AWAIT(!exists(recording) && stored_count(".images/*") == 0);
}

Test(retention, by_age_counts_the_time_before_a_restart) {
    Child *daemon = daemon_start(NULL), *puppet = puppet_start();
    const char *young = record_once(puppet), *old = record_once(puppet);

    ok(run("touch", "-d", "29 days ago", young));
    ok(run("touch", "-d", "31 days ago", old));
    restart(daemon, NULL);
    AWAIT(!exists(old));
    assert_whole(young);
}

Test(retention, rm_takes_a_path_or_a_name_and_keeps_shared_binaries) {
    daemon_start(NULL);
    Child *puppet = puppet_start();
    const char *first = record_once(puppet), *second = record_once(puppet);

    ok(ptctl("rm", format("%s/", first)));
    cr_assert_not(exists(first));
    assert_whole(second);
    assert_refused(ptctl("rm", first), 1, "you have no recording");

    ok(ptctl("rm", path_basename(second)));
    cr_assert_eq(length_at(parse_json(ok(ptctl("recordings", "--json"))), "/recordings"), 0);
    cr_assert_eq(stored_count("*") + stored_count(".images/*") + stored_count(".draft-*"), 0);
}

Test(retention, rm_removes_nothing_but_a_recording_in_the_store) {
    daemon_start(NULL);
    const char *recording = record_once(puppet_start());
    const char *copy = scratch(path_basename(recording));
    const char *others[] = {copy,
                            ".images",
                            stored_path(".images"),
                            stored_path(""),
                            stored_path(".."),
                            format("%s/manifest.json", recording),
                            format("%s/threads", recording)};

    ok(run("cp", "-r", recording, copy));
    for (size_t i = 0; i < ELEMENTSOF(others); i++)
        assert_refused(ptctl("rm", others[i]), 1, "you have no recording");
    assert_whole(recording);
    assert_whole(copy);
}

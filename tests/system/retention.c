/* Recordings go by size, by age and on request, and their binaries with the last of them. */
#include <signal.h>

#include "tests/support/puppet.h"
#include "tests/support/trail.h"
#include "tests/system/peer.h"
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

static json_object *listed(void) {
    return json_at(parse_json(ok(ptctl("recordings", "--json"))), "/recordings");
}

static int64_t charged_bytes(void) {
    Peer *peer = dial();
    int64_t bytes = int_at(ask(peer, CALL("Counters", "")), "/parameters/storeBytes");

    hang_up(peer);
    return bytes;
}

static void remove_file(void *path) {
    unlink(path);
}

/* Has each session's recordings take 1 MiB of their own, in a store with room for two and a half.
 */
static Child *start_with_large_maps(const char *configuration, int sessions) {
    Child *daemon = daemon_start(NULL);

    for (int i = 0; i < sessions; i++) {
        Child *puppet = puppet_start();
        char *map = format("/tmp/perf-%d.map", puppet->pid);

        write_text(map, format("1000 10 %0*d\n", (int)MIB, 0));
        at_teardown(remove_file, map);
        attach(puppet, SMALL, "--name", format("s%d", i));
    }
    snapshot("s0");
    return restart(daemon, format("max-store-size-per-user = %zu\n%s", stored_bytes() + 3 * MIB / 2,
                                  configuration));
}

Test(retention, a_batch_keeps_what_fits_and_refuses_the_rest_by_name) {
    start_with_large_maps("", 6);

    for (const char *const *verb = ARGV("snapshot", "stop"); *verb; verb++) {
        Result result = ptctl(*verb, "--all", "--json", streq(*verb, "stop") ? "--snapshot" : NULL);
        json_object *reply = parse_json(result.out);

        cr_assert_eq(result.status, 1);
        cr_assert_eq(length_at(reply, "/recordings"), 2, "%s", result.out);
        cr_assert_eq(length_at(reply, "/failures"), 4);
        for (int i = 0; i < 2; i++)
            assert_whole(text_at(reply, format("/recordings/%d/path", i)));
        for (int i = 0; i < 4; i++) {
            cr_assert(session_named(text_at(reply, format("/failures/%d/session", i))));
            assert_contains(text_at(reply, format("/failures/%d/message", i)), "max-store-size");
        }
    }
}

Test(retention, a_recording_stays_until_its_command_has_run) {
    const char *gate = scratch("gate");

    write_text(scratch("upload"), format("until [ -e %s ]; do sleep 0.01; done\n"
                                         "cp -r \"$PTTRACE_RECORDING\" %s\n",
                                         gate, gate));
    start_with_large_maps(format("after-recording = /bin/sh %s", scratch("upload")), 1);

    const char *first = snapshot("s0"), *second = snapshot("s0");
    assert_refused(ptctl("snapshot", "s0"), 1, "await after-recording");
    ok(run("mkdir", gate));
    AWAIT(ptctl("snapshot", "s0").status == 0 && !exists(first) && !exists(second));
    assert_whole(format("%s/%s", gate, path_basename(first)));
    assert_whole(format("%s/%s", gate, path_basename(second)));
}

Test(retention, stop_lists_no_recording_that_was_deleted_by_hand) {
    daemon_start(NULL);
    const char *session = attach(puppet_start(), SMALL);
    const char *deleted = snapshot(session), *kept = snapshot(session);

    ok(run("rm", "-r", deleted));
    cr_assert_str_eq(ok(ptctl("stop", session)), kept);
}

Test(retention, the_binaries_of_a_recording_that_was_moved_out_are_released) {
    Child *daemon = daemon_start(NULL);

    ok(run("mv", record_once(puppet_start()), scratch("while-running")));
    AWAIT(charged_bytes() == 0 && stored_count(".images/*") == 0);
    assert_whole(scratch("while-running"));

    const char *recording = record_once(puppet_start());
    kill(daemon->pid, SIGTERM);
    ok(child_finish(daemon));
    ok(run("mv", recording, scratch("while-stopped")));
    daemon_start(NULL);
    cr_assert_eq(charged_bytes(), 0);
    cr_assert_eq(stored_count(".images/*"), 0);
    assert_whole(scratch("while-stopped"));
}

Test(retention, a_recording_that_is_brought_in_is_counted) {
    daemon_start(NULL);
    ok(run("mv", record_once(puppet_start()), scratch("archived")));

    for (const char *const *bring = ARGV("cp -a", "mv"); *bring; bring++) {
        AWAIT(charged_bytes() == 0);
        ok(run("sh", "-c", format("%s \"$0\" \"$1\"", *bring), scratch("archived"),
               stored_path("back")));
        AWAIT(charged_bytes() > 0);
        ok(run("rm", "-r", stored_path("back")));
    }
}

Test(retention, a_recording_that_is_linked_elsewhere_counts_the_same) {
    Child *daemon = daemon_start(NULL);
    const char *recording = record_once(puppet_start());
    int64_t bytes = charged_bytes();

    ok(run("cp", "-al", recording, scratch("link")));
    restart(daemon, NULL);
    cr_assert_eq(charged_bytes(), bytes);
    ok(ptctl("rm", recording));
    cr_assert_eq(charged_bytes(), 0);
    assert_whole(scratch("link"));
}

Test(retention, a_renamed_recording_is_found_and_can_be_removed) {
    daemon_start(NULL);
    const char *older = record_once(puppet_start());
    Child *newest = puppet_start();

    ok(run("mv", record_once(newest), stored_path("incident")));
    cr_assert_eq(json_object_array_length(listed()), 2);
    cr_assert_eq(int_at(report_of("latest"), "/process/pid"), newest->pid);
    cr_assert_neq(int_at(report_of(path_basename(older)), "/process/pid"), newest->pid);

    ok(ptctl("rm", "incident"));
    assert_whole(older);
    ok(ptctl("rm", older));
    cr_assert_eq(stored_count("*") + stored_count(".images/*"), 0);
}

Test(retention, latest_passes_over_a_damaged_recording) {
    daemon_start(NULL);
    Child *puppet = puppet_start();

    record_once(puppet_start());
    record_once(puppet);
    write_text(format("%s/manifest.json", record_once(puppet_start())), "{");
    cr_assert_eq(int_at(report_of("latest"), "/process/pid"), puppet->pid);
}

Test(retention, a_store_that_is_moved_or_removed_is_created_anew) {
    daemon_start(NULL);
    const char *session = attach(puppet_start(), SMALL), *name = path_basename(snapshot(session));

    ok(run("mv", scratch("store"), scratch("archive")));
    cr_assert_eq(json_object_array_length(listed()), 0);
    assert_whole(snapshot(session));
    assert_whole(scratch(format("archive/%u/%s", geteuid(), name)));

    remove_from_store(scratch("store"));
    const char *last = snapshot(session);
    assert_whole(last);
    cr_assert_str_eq(ok(ptctl("stop", session)), last);
    ok(ptctl("rm", last));
    cr_assert_eq(charged_bytes(), 0);
}

Test(retention, a_store_that_cannot_be_created_anew_fails_the_doctor) {
    daemon_start(NULL);
    const char *session = attach(puppet_start(), SMALL);

    snapshot(session);
    ok(run("mv", scratch("store"), scratch("archive")));
    write_text(scratch("store"), "in the way");
    assert_refused(ptctl("snapshot", session), 1, "the store has been moved or removed");

    Result doctor = ptctl("doctor");
    cr_assert_eq(doctor.status, 1);
    assert_contains(doctor.out, "put it back");

    cr_assert_eq(unlink(scratch("store")), 0);
    ok(run("mv", scratch("archive"), scratch("store")));
    ok(ptctl("doctor"));
    assert_whole(snapshot(session));
}

Test(retention, editing_a_binary_in_one_recording_damages_no_later_one) {
    daemon_start(NULL);
    const char *session = attach(puppet_start(), SMALL);

    for (const char *const *edit = ARGV("echo x >>\"$f\"", "echo x 1<>\"$f\""); *edit; edit++) {
        ok(run("sh", "-c", format("for f in \"$0\"/images/*; do chmod u+w \"$f\"; %s; done", *edit),
               snapshot(session)));
        assert_whole(snapshot(session));
    }
}

Test(retention, a_store_whose_path_is_not_utf8_is_refused_unless_it_is_linked) {
    const char *latin1 = scratch("caf\xe9");

    assert_refused(run(product("pttraced"), "--config", "/dev/null", "--socket", scratch("socket"),
                       "--store", latin1),
                   1, "caf\\xe9 is not UTF-8");
    cr_assert_eq(symlink(latin1, scratch("store")), 0);
    daemon_start(NULL);
    assert_whole(record_once(puppet_start()));
}

Test(retention, a_recording_of_many_files_is_whole) {
    daemon_start(NULL);
    Child *target = target_start(ARGV(SCENES, "serve"));
    const char *session = attach(target, "--engine=trail");

    play(target, "threads=80");
    const char *recording = snapshot(session);
    cr_assert_gt(length_at(manifest_of(recording), "/files"), 80);
    assert_whole(recording);
}

static void load_version(Child *puppet, const char *library, uint64_t padding) {
    const char *plugin = scratch(format("plugin-%zu.so", padding));

    ok(run("cp", program(library), plugin));
    ok(run("truncate", "-s", format("+%zu", padding), plugin));
    puppet_do(puppet, format("dlopen %s", plugin));
}

Test(retention, a_service_that_keeps_reloading_a_plugin_can_still_be_snapshotted) {
    daemon_start("max-store-size-per-user = 60M");
    Child *puppet = puppet_start();
    const char *session = attach(puppet, "--engine=sample");

    for (unsigned version = 0; version < 40; version++)
        load_version(puppet, version < 39 ? "libpuppet-first.so" : "libpuppet-other.so",
                     2 * MIB + version);

    const char *recording = snapshot(session);
    assert_whole(recording);
    assert_sampled(report_of(recording), "work_of_other");
    assert_contains(json_to_line(json_at(manifest_of(recording), "/notes")), "it was unloaded");
}

Test(retention, code_that_was_unloaded_before_the_oldest_history_is_let_go) {
    daemon_start(NULL);
    Child *target = target_start(ARGV(SCENES, "serve"));
    const char *session = attach(target, "--engine=trail", "--buffer=4K", "--history=1s");

    child_write_line(
        target,
        format("plugin=%s", build_with_pttrail("plugin.so", "cc", "-shared", "-fPIC", "-DWORK=one",
                                               source_path("tests/programs/trail-plugin.c"))));
    child_read_line(target); /* Its address. */
    child_read_line(target);
    assert_contains(json_to_line(manifest_of(snapshot(session))), "plugin.so");
    play(target, "work=1000");
    AWAIT(!strstr(json_to_line(manifest_of(snapshot(session))), "plugin.so"));
}

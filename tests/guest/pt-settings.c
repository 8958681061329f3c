/* What the pt engine asks of the device, and what it says when the device will not have it. */
#include <inttypes.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "common/text.h"
#include "tests/guest/support/puppet.h"

GUEST_SUITE(pt_settings);

#define PARAMETERS "/sys/module/fakept/parameters/"

enum { TIMING_BITS = FAKEPT_TSC | FAKEPT_MTC | FAKEPT_CYC };

static FakeptState device_of(Puppet *puppet) {
    return puppet_do(puppet, VERB_DESCRIBE).device;
}

/* Returns what ptctl had to say. */
static const char *assert_timing(const char *timing, uint64_t expected_bits) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);
    Result result = try_attach_pt(ALICE, &puppet, "--timing", timing);

    ok(result);
    FakeptState device = device_of(&puppet);
    cr_assert(device.tracing);
    cr_assert_eq(device.config & TIMING_BITS, expected_bits, "--timing %s gave config 0x%llx",
                 timing, device.config);
    return result.err;
}

Test(pt_settings, each_timing_reaches_the_device) {
    cr_assert_str_empty(assert_timing("low", FAKEPT_TSC));
    cr_assert_str_empty(assert_timing("normal", FAKEPT_TSC | FAKEPT_MTC));
    cr_assert_str_empty(assert_timing("high", FAKEPT_TSC | FAKEPT_MTC | FAKEPT_CYC));
}

Test(pt_settings, timing_steps_down_on_an_older_cpu_with_a_note) {
    set_for_test(PARAMETERS "psb_cyc", "0");
    assert_contains(assert_timing("high", FAKEPT_TSC | FAKEPT_MTC), "normal");

    set_for_test(PARAMETERS "mtc", "0");
    assert_contains(assert_timing("high", FAKEPT_TSC), "low");
    assert_contains(assert_timing("normal", FAKEPT_TSC), "low");
}

Test(pt_settings, auto_picks_pt_and_says_so) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);

    cr_assert_not(device_of(&puppet).tracing);
    Result result = ptctl_as(ALICE, "attach", puppet.pid_text);
    const char *session = ok(result);
    assert_contains(result.err, "pt engine");
    cr_assert_eq(device_of(&puppet).ring_size, 4 * MIB);

    ok(ptctl_as(ALICE, "stop", session));
    cr_assert_not(device_of(&puppet).tracing);
}

static bool filter_passes(const FakeptState *device, uint64_t address) {
    for (size_t i = 0; i < FAKEPT_MAX_RANGES; i++)
        if (address - device->ranges[i].start < device->ranges[i].size)
            return true;
    return false;
}

Test(pt_settings, filter_takes_an_address_range_for_every_thread) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);

    attach_pt(ALICE, &puppet, "--filter", "0x401000-0x402340");
    puppet_do(&puppet, VERB_START_THREAD);
    puppet_await_tracing(&puppet, 1);

    for (unsigned thread = 0; thread < 2; thread++) {
        FakeptState device = puppet_do(&puppet, VERB_DESCRIBE, thread).device;

        cr_assert_eq(device.ranges[0].start, 0x401000);
        cr_assert_eq(device.ranges[0].size, 0x1340);
        cr_assert_eq(device.ranges[1].size, 0);
    }
}

Test(pt_settings, filter_takes_a_function) {
    Puppet puppet = puppet_start(ALICE, DYNAMIC_PUPPET);

    assert_refused(try_attach_pt(ALICE, &puppet, "--filter", "no_such_act"), 1, "no_such_act");
    attach_pt(ALICE, &puppet, "--filter", "scene");

    Answer answer = puppet_do(&puppet, VERB_DESCRIBE);
    cr_assert_eq(answer.device.ranges[0].start, answer.scene.entry);
    cr_assert(filter_passes(&answer.device, answer.scene.return_addresses[1]));
    cr_assert_not(filter_passes(&answer.device, answer.scene.act));
}

Test(pt_settings, a_filter_leaves_out_what_lies_beyond_it) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);
    const char *session = attach_pt(ALICE, &puppet, "--filter", "scene");

    puppet_play(&puppet, 0);
    const char *recording = snapshot_as(ALICE, session);
    assert_calls(events_as(ALICE, recording), puppet.pid, STATIC_SCENE);
    assert_contains(ok(ptctl_as(ALICE, "report", "--json", recording)), "[not traced]");
    ok(ptctl_as(ALICE, "stop", session));

    session = attach_pt(ALICE, &puppet, "--filter", "spin");
    puppet_play(&puppet, 0);
    assert_contains(ok(ptctl_as(ALICE, "report", snapshot_as(ALICE, session))), "never entered");
}

Test(pt_settings, filter_takes_a_library) {
    Puppet puppet = puppet_start(ALICE, DYNAMIC_PUPPET);
    Scene own = puppet_do(&puppet, VERB_DESCRIBE).scene;
    Scene library = puppet_do(&puppet, VERB_DLOPEN, .path = SCENE_LIBRARY).scene;

    attach_pt(ALICE, &puppet, "--filter", "libscene.so");

    FakeptState device = device_of(&puppet);
    cr_assert(filter_passes(&device, library.entry) && filter_passes(&device, library.act));
    cr_assert_not(filter_passes(&device, own.entry));
}

static json_object *manifest_now(const char *session) {
    return manifest_of(snapshot_as(ALICE, session));
}

static void assert_unfiltered(json_object *manifest, const char *note) {
    cr_assert_eq(length_at(manifest, "/pt/filters"), 0);
    assert_contains(json_to_line(json_at(manifest, "/notes")), note);
}

Test(pt_settings, filter_works_on_a_kernel_without_absolute_ranges) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);
    Scene scene = puppet_do(&puppet, VERB_DESCRIBE).scene;

    set_for_test(PARAMETERS "absolute_filters", "0");
    const char *session = attach_pt(ALICE, &puppet, "--filter", "scene");
    puppet_do(&puppet, VERB_START_THREAD);
    puppet_await_tracing(&puppet, 1);
    for (unsigned thread = 0; thread < 2; thread++)
        cr_assert_eq(puppet_do(&puppet, VERB_DESCRIBE, thread).device.ranges[0].start, scene.entry);
    cr_assert_eq(strtoull(text_at(manifest_now(session), "/pt/filters/0/start"), NULL, 16),
                 scene.entry);
    ok(ptctl_as(ALICE, "stop", session));

    /* A range that began where the text does would bind to the segment before it. */
    Result whole = try_attach_pt(ALICE, &puppet, "--filter", STATIC_PUPPET);
    session = ok(whole);
    assert_contains(whole.err, "leaves out 1 byte");
    FakeptState device = device_of(&puppet);
    cr_assert_eq(device.ranges[0].start, 0x401001);
    cr_assert(filter_passes(&device, scene.entry) && filter_passes(&device, scene.act));
    ok(ptctl_as(ALICE, "stop", session));

    assert_refused(try_attach_pt(ALICE, &puppet, "--filter", "0x10000+0x1000"), 1, "Linux 5.18");
}

Test(pt_settings, filter_that_run_could_not_have_is_not_claimed) {
    set_for_test(PARAMETERS "absolute_filters", "0");

    const char *recording =
        ok(ptctl_as(ALICE, "run", "--engine=pt", "--filter=0x10000+0x1000", "sleep", "0.3"));
    assert_unfiltered(manifest_of(recording), "everything is traced without a filter");
}

static void unmount(void *path) {
    run("umount", "-l", path);
}

Test(pt_settings, filter_is_absolute_on_overlayfs) {
    ok(run("mkdir", "-p", "/run/layers/empty", "/run/layers/merged"));
    ok(run("mount", "-t", "overlay", "-o", "lowerdir=/opt/tests:/run/layers/empty", "overlay",
           "/run/layers/merged"));
    at_teardown(unmount, "/run/layers/merged");
    Puppet puppet = puppet_start(ALICE, "/run/layers/merged/puppet");

    attach_pt(ALICE, &puppet, "--filter", "scene");
    Answer answer = puppet_do(&puppet, VERB_DESCRIBE);
    cr_assert_eq(answer.device.ranges_in_files, 0);
    cr_assert_eq(answer.device.ranges[0].start, answer.scene.entry);
}

Test(pt_settings, filter_follows_an_exec_and_is_claimed_only_if_the_kernel_took_it) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);
    const char *session = attach_pt(ALICE, &puppet, "--filter", "scene");

    /* The kernel itself carries a range in a file across an exec of that file. */
    Answer answer = puppet_do(&puppet, VERB_EXEC, .path = STATIC_PUPPET);
    cr_assert_eq(answer.device.ranges_in_files, 1);
    cr_assert_eq(answer.device.ranges[0].start, answer.scene.entry);

    answer = puppet_do(&puppet, VERB_EXEC, .path = DYNAMIC_PUPPET);
    AWAIT(device_of(&puppet).ranges[0].start == answer.scene.entry);
    json_object *manifest = manifest_now(session);
    cr_assert_eq(strtoull(text_at(manifest, "/pt/filters/0/start"), NULL, 16), answer.scene.entry);
    assert_contains(json_to_line(json_at(manifest, "/notes")), "--filter last changed");

    set_for_test(PARAMETERS "file_filters", "0");
    puppet_do(&puppet, VERB_EXEC, .path = STATIC_PUPPET);
    AWAIT(device_of(&puppet).ranges_in_files == 0);
    assert_unfiltered(manifest_now(session), "the kernel refuses");
}

Test(pt_settings, filter_drops_addresses_whose_code_an_exec_has_replaced) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);
    const char *session = attach_pt(ALICE, &puppet, "--filter", "0x401000-0x402340");

    puppet_do(&puppet, VERB_EXEC, .path = DYNAMIC_PUPPET);
    AWAIT(device_of(&puppet).ranges[0].size == 0);
    assert_unfiltered(manifest_now(session), "no longer mapped");
}

Test(pt_settings, a_ring_of_timing_packets_means_that_the_filter_was_never_entered) {
    static const uint8_t timing[] = {2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2,    0x82,
                                     2, 0x82, 2, 0x82, 2, 0x82, 2, 0x23, 0x59, 1};
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);
    const char *session = attach_pt(ALICE, &puppet, "--filter", "scene");

    cr_assert_eq(device_of(&puppet).config & FAKEPT_MTC_PERIOD, 6 << 14);
    puppet_feed(&puppet, 0, (Bytes){timing, sizeof(timing)});
    assert_contains(ptctl_as(ALICE, "snapshot", session).err, "never entered");

    puppet_play(&puppet, 0);
    Result entered = ptctl_as(ALICE, "snapshot", session);
    ok(entered);
    assert_lacks(entered.err, "never entered");
}

static void assert_auto_passes_over_pt(const Puppet *puppet, const char *why) {
    Result result = ptctl_as(ALICE, "attach", puppet->pid_text);

    ok(ptctl_as(ALICE, "stop", ok(result)));
    assert_contains(result.err, "using the sample engine");
    assert_contains(result.err, why);
}

Test(pt_settings, doctor_and_auto_notice_a_cpu_that_writes_no_trace) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);

    assert_contains(ok(ptctl_as(ALICE, "doctor")), "--timing up to high");
    set_for_test(PARAMETERS "writes_trace", "0");
    assert_contains(ok(ptctl_as(ALICE, "doctor")), "writes no trace: the hypervisor");
    assert_auto_passes_over_pt(&puppet, "writes no trace");
}

Test(pt_settings, auto_passes_over_a_process_with_kvm_guests) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);

    puppet_do(&puppet, VERB_POSE_AS_VMM);
    assert_auto_passes_over_pt(&puppet, "KVM guests");
    attach_pt(ALICE, &puppet);
}

Test(pt_settings, a_broadwell_gets_no_more_than_it_can_use_with_a_note) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);

    set_for_test(PARAMETERS "topa_multiple_entries", "0");
    Result result = try_attach_pt(ALICE, &puppet, "--buffer", "16M");
    ok(result);
    assert_contains(result.err, "Broadwell");
    cr_assert_eq(device_of(&puppet).ring_size, 4 * MIB);
}

Test(pt_settings, the_self_test_says_what_the_stand_in_cannot_show) {
    const char *verdict = ok(ptctl_as(ALICE, "doctor", "--self-test", "--json"));
    json_object *self_test = parse_json(verdict), *checks = json_at(self_test, "/checks");

    cr_assert(json_object_get_boolean(json_at(self_test, "/standIn")));
    for (size_t i = 0; i < json_object_array_length(checks); i++) {
        json_object *check = json_object_array_get_idx(checks, i);
        bool is_pt = skip_prefix(text_at(check, "/name"), "pt ");

        cr_assert_str_eq(text_at(check, "/result"), is_pt ? "unchecked" : "passed", "%s", verdict);
    }
    assert_contains(text_at(json_find(checks, "name", "pt filter"), "/detail"), "stand-in");
    assert_contains(text_at(self_test, "/verdict"), "not everything");
}

/* As `perf record -e intel_pt//` would. */
static int take_pt(pid_t pid, int cpu) {
    struct perf_event_attr attributes = {
        .type = strtoul(read_text("/sys/bus/event_source/devices/intel_pt/type"), NULL, 10),
        .size = sizeof(attributes),
        .disabled = true,
    };
    int fd = (int)syscall(SYS_perf_event_open, &attributes, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);

    cr_assert_geq(fd, 0, "cannot open a PT event: %s", strerror(errno));
    return fd;
}

Test(pt_settings, a_busy_device_is_explained) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);

    int on_thread = take_pt(puppet.pid, -1);
    assert_refused(try_attach_pt(ALICE, &puppet), 1, "Intel PT is busy");
    close(on_thread);

    int on_cpu = take_pt(-1, 0);
    assert_refused(try_attach_pt(ALICE, &puppet), 1, "Intel PT is busy");
    close(on_cpu);

    attach_pt(ALICE, &puppet);
}

Test(pt_settings, an_empty_ring_is_explained) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);
    const char *session = attach_pt(ALICE, &puppet);

    puppet_do(&puppet, VERB_SPIN, .size = 20 * NS_PER_MS);
    Result empty = ptctl_as(ALICE, "snapshot", session);
    ok(empty);
    assert_contains(empty.err, "empty");

    puppet_play(&puppet, 0);
    Result filled = ptctl_as(ALICE, "snapshot", session);
    ok(filled);
    assert_lacks(filled.err, "empty");
}

Test(pt_settings, the_memory_lock_limit_of_a_users_own_daemon_is_explained) {
    const char *socket = "/home/carol/control.sock";
    Puppet puppet = puppet_start(CAROL, STATIC_PUPPET);

    set_for_test("/proc/sys/kernel/perf_event_paranoid", "2");
    child_start(ARGV("prlimit", "--memlock=65536", AS(CAROL), "env", "HOME=/home/carol", PTTRACED,
                     "--socket", socket, "--store", "/home/carol/store"));
    setenv("PTTRACE_SOCKET", socket, 1);
    AWAIT(ptctl_as(CAROL, "list").status == 0);

    assert_refused(try_attach_pt(CAROL, &puppet, "--buffer", "4M"), 1, "RLIMIT_MEMLOCK");

    /* A size that nobody asked for may shrink instead. */
    Result shrunk = try_attach_pt(CAROL, &puppet);
    const char *session = ok(shrunk);
    assert_contains(shrunk.err, "memory-lock limit");
    cr_assert_lt(device_of(&puppet).ring_size, 4 * MIB);

    puppet_play(&puppet, 0);
    assert_calls(events_as(CAROL, snapshot_as(CAROL, session)), puppet.pid, STATIC_SCENE);

    /* Later threads get what is left, and a ring must still hold sixteen PSBs. */
    FakeptState device = device_of(&puppet);
    for (unsigned thread = 1; device.ring_size >= 256 * KIB; thread++) {
        cr_assert_eq(device.config & FAKEPT_PSB_PERIOD, 3 << 24);
        puppet_do(&puppet, VERB_START_THREAD);
        puppet_await_tracing(&puppet, thread);
        device = puppet_do(&puppet, VERB_DESCRIBE, thread).device;
    }
    cr_assert_eq(16 * (2 * KIB << ((device.config & FAKEPT_PSB_PERIOD) >> 24)), device.ring_size);
}

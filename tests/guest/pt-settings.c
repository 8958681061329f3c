/* What the pt engine asks of the device, and what it says when the device will not have it. */
#include <inttypes.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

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
}

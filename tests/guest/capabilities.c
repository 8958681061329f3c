/* For each capability that pttraced.service keeps, something that fails without it. */
#include "tests/guest/support/stall.h"

GUEST_SUITE(capabilities);

#define SERVICE "pttraced.service"
#define DROP_INS "/run/systemd/system/" SERVICE ".d"
#define PRIVATE_PUPPET "/home/alice/private-puppet"

static bool records_for_a_user(const Puppet *puppet) {
    return try_attach_pt(ALICE, puppet).status == 0;
}

static bool locks_a_large_ring(const Puppet *puppet) {
    return try_attach_pt("root", puppet, "--buffer=32M").status == 0;
}

static bool saves_a_private_binary_for_root(const Puppet *puppet) {
    const char *recording = snapshot_as("root", attach_pt("root", puppet));

    return strstr(ok(run("ls", format("%s/images", recording))), "private-puppet");
}

/* That it does with the capability is for workers.c to show, as it takes the whole timeout. */
static bool kills_a_stalled_worker(const Puppet *puppet) {
    Stall *stall = stall_snapshot(puppet, attach_pt(ALICE, puppet));

    ok(child_finish(stall->client));
    bool killed = stall_worker_is_killed(stall);
    stall_end(stall);
    return killed;
}

static bool keeps_a_users_file_for_uprobes(const Puppet *puppet) {
    attach_pt(ALICE, puppet, "--on-call=spin");
    return !strstr(ok(ptctl_as(ALICE, "list", "--json")), "no lease");
}

/* In systemctl's order. */
static const struct {
    const char *name;
    bool (*works)(const Puppet *puppet);
} needs[] = {
    {"cap_dac_read_search", saves_a_private_binary_for_root},
    {"cap_kill", kills_a_stalled_worker},
    {"cap_setgid", records_for_a_user},
    {"cap_setuid", records_for_a_user},
    {"cap_sys_ptrace", records_for_a_user},
    {"cap_sys_admin", records_for_a_user},
    {"cap_lease", keeps_a_users_file_for_uprobes},
};

static void use_changed_unit(void) {
    systemctl("daemon-reload");
    systemctl("stop", SERVICE);
    run("systemctl", "reset-failed", SERVICE); /* Or so many starts would pass its limit. */
}

static void restore_unit(_unused_ void *unused) {
    ok(run("rm", "-rf", DROP_INS));
    use_changed_unit();
}

static bool try_need(size_t index, const Puppet *puppet) {
    bool works = needs[index].works(puppet);

    run(PTCTL, "stop", "--all"); /* One daemon here serves nobody. */
    return works;
}

/* The hooks take long to load, and none of these needs rests on them. */
static void change_unit(const char *lines, const char *settings) {
    write_text(DROP_INS "/settings", format("hooks = no\n%s\n", settings));
    write_text(DROP_INS "/less.conf",
               format("[Service]\n%s\nExecStart=\nExecStart=%s --config " DROP_INS "/settings\n",
                      lines, PTTRACED));
    use_changed_unit();
}

Test(capabilities, each_is_needed, .timeout = 900) {
    const char *all = "";

    ok(run("mkdir", "-p", DROP_INS));
    at_teardown(restore_unit, DROP_INS);
    change_unit("", "");

    ok(run(AS(ALICE), "install", "-m", "700", STATIC_PUPPET, PRIVATE_PUPPET));
    Puppet puppet = puppet_start(ALICE, PRIVATE_PUPPET);
    for (size_t i = 0; i < ELEMENTSOF(needs); i++) {
        all = format("%s%s%s", all, i ? " " : "", needs[i].name);
        if (needs[i].works != kills_a_stalled_worker)
            cr_assert(try_need(i, &puppet), "it fails even with %s", needs[i].name);
    }
    cr_assert_str_eq(unit_property(SERVICE, "CapabilityBoundingSet"), all);
    cr_assert_str_eq(unit_property(SERVICE, "LimitMEMLOCK"), "infinity");
    cr_assert(locks_a_large_ring(&puppet));
    ok(run(PTCTL, "stop", "--all"));

    for (size_t i = 0; i < ELEMENTSOF(needs); i++) {
        change_unit(format("CapabilityBoundingSet=~%s", needs[i].name),
                    needs[i].works == kills_a_stalled_worker ? "worker-timeout = 4s" : "");
        cr_assert_not(try_need(i, &puppet), "%s is not needed", needs[i].name);
    }
}

/* The faults that take a mount or the machine's clock. */
#include <sys/mount.h>
#include <sys/stat.h>

#include "common/io.h"
#include "tests/guest/support/puppet.h"

GUEST_SUITE(faults);

static void unmount(void *path) {
    umount2(path, MNT_DETACH);
}

/* A private daemon with a disk of its own, a session "it", and a first recording. */
static const char *start_on_small_disk(Puppet *puppet) {
    cr_assert_eq(mkdir(scratch("store"), 0755), 0);
    cr_assert_eq(mount("tmpfs", scratch("store"), "tmpfs", 0, "size=32M,mode=755"), 0);
    at_teardown(unmount, scratch("store"));
    daemon_start("max-recording-age = 1d");

    *puppet = puppet_start_argv(ARGV(STATIC_PUPPET));
    ok(ptctl("attach", puppet->pid_text, "--engine=pt", "--buffer=64K", "--name=it"));
    puppet_play(puppet, 0);
    return snapshot("it");
}

static void assert_holds_scene(const Puppet *puppet, const char *recording) {
    assert_calls(events_of(recording), puppet->pid, STATIC_SCENE);
}

static void fill_disk(void) {
    _cleanup_close_ int fd = open(scratch("store/filler"), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    static const char piece[256 * KIB];

    while (write(fd, piece, sizeof(piece)) > 0)
        continue;
    cr_assert_eq(errno, ENOSPC);
}

Test(faults, a_full_disk) {
    Puppet puppet;
    const char *first = start_on_small_disk(&puppet), *second = snapshot("it");

    fill_disk();
    assert_refused(ptctl("snapshot", "it"), 1, "No space left on device");
    assert_lacks(ok(run("ls", "-a", scratch("store/0"))), ".draft-");
    ok(ptctl("rm", second));
    cr_assert_eq(unlink(scratch("store/filler")), 0);
    assert_holds_scene(&puppet, snapshot("it"));
    assert_holds_scene(&puppet, first);
}

Test(faults, a_read_only_disk) {
    Puppet puppet;
    const char *first = start_on_small_disk(&puppet);

    cr_assert_eq(mount(NULL, scratch("store"), NULL, MS_REMOUNT | MS_RDONLY, NULL), 0);
    assert_refused(ptctl("snapshot", "it"), 1, "Read-only file system");
    assert_refused(ptctl("rm", first), 1, "Read-only file system");
    cr_assert_eq(mount(NULL, scratch("store"), NULL, MS_REMOUNT, NULL), 0);
    assert_holds_scene(&puppet, snapshot("it"));
    ok(ptctl("rm", first));
}

static time_t clock_offset;

static void step_clock(time_t seconds) {
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    now.tv_sec += seconds;
    cr_assert_eq(clock_settime(CLOCK_REALTIME, &now), 0);
    clock_offset += seconds;
}

static void put_clock_right(_unused_ void *unused) {
    step_clock(-clock_offset);
}

/* Without a timeout, which Criterion keeps by the very clock that is stepped. */
TestSuite(clock_step, .init = guest_setup, .fini = support_teardown);

Test(clock_step, spoils_no_recording_and_expires_none) {
    enum { YEAR = 365 * 24 * 60 * 60 };
    static const time_t steps[] = {YEAR, -2L * YEAR};
    Puppet puppet;
    const char *first = start_on_small_disk(&puppet);

    at_teardown(put_clock_right, &clock_offset);
    for (size_t i = 0; i < ELEMENTSOF(steps); i++) {
        step_clock(steps[i]);

        time_t before = time(NULL);
        const char *recording = snapshot("it");
        json_object *manifest = manifest_of(recording);
        int64_t frozen = int_at(manifest, "/frozenAt/realtimeNs") / (int64_t)NS_PER_S;
        cr_assert(before <= frozen && frozen <= time(NULL) + 1);
        cr_assert_lt(int_at(manifest, "/coveredNs"), 240 * (int64_t)NS_PER_S);
        assert_holds_scene(&puppet, recording);
    }
    cr_assert_eq(access(first, F_OK), 0);
}

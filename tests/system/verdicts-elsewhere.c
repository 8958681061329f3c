/* Stalls and crashes with the trail engine, in other languages, and in Debian's servers. */
#include <sys/stat.h>

#include "common/io.h"
#include "tests/support/trail.h"
#include "tests/system/receiver.h"
#include "tests/system/verdict.h"

SUITE(verdicts_elsewhere);

static const char *with_trail(const char *name) {
    return build_with_pttrail(name, "cc", "-O2", "-g", "-pthread", "-D_GNU_SOURCE",
                              source_path(format("tests/programs/%s.c", name)));
}

Test(verdicts_elsewhere, a_mutex_with_trail) {
    daemon_start_with_hooks(NULL);
    Outage outage = outage_start(with_trail("outage"), ARGV("--engine=trail", "--buffer=256K"));

    outage_play(outage, "mutex");
    assert_mutex_explained(outage_finish(outage));
}

Test(verdicts_elsewhere, a_crash_with_trail) {
    daemon_start_with_hooks(NULL);
    assert_segv_explained(record_ending(with_trail("crashes"), "trail", "segv"));
}

static void assert_panic_explained(const char *name) {
    daemon_start_with_hooks(NULL);
    const char *recording = record_ending(program(name), "sample", "now"),
               *screen = first_screen(recording);

    assert_in_stack(json_at(report_of(recording), "/crash"), "look_up_price");
    assert_contains(screen, "panic");
    assert_contains(screen, "look_up_price");
}

Test(verdicts_elsewhere, a_panic_in_rust) {
    assert_panic_explained("panics-rust");
}

Test(verdicts_elsewhere, a_panic_in_go) {
    assert_panic_explained("panics-go");
}

Test(verdicts_elsewhere, an_alert_arms_the_trigger) {
    daemon_start_with_hooks(NULL);
    Outage outage = outage_start(program("outage"), ARGV("--engine=sample", "--name=shop"));
    Receiver receiver = receiver_start("[rule slow]\nsession = shop\non-stall = 500ms\nfor = 1h\n");

    post(receiver,
         "{\"alerts\": [{\"status\": \"firing\", \"labels\": {\"alertname\": \"Slow\"}}]}");
    await_outcome(receiver, "armed", 1);
    outage_play(outage, "sleep");
    assert_contains(text_at(manifest_of(await_recording(1)), "/reason"), "Slow");
}

/* Of the recordings that --on-stall makes, the first whose first screen has this text. */
static const char *await_screen_with(const char *text, size_t *seen) {
    const char *screen;

    while (!strstr(screen = first_screen(await_recording(++*seen)), text))
        cr_log_info("passing over:\n%s", screen);
    return screen;
}

#define REDIS_CLIENT "redis-cli", "-s", scratch("redis.sock")

Test(verdicts_elsewhere, redis_in_keys_and_in_flushall) {
    daemon_start_with_hooks(NULL);
    Child *redis =
        child_start(ARGV("redis-server", "--port", "0", "--unixsocket", scratch("redis.sock"),
                         "--save", "", "--dir", scratch(""), "--enable-debug-command", "yes"));
    size_t seen = 0;

    AWAIT(run(REDIS_CLIENT, "debug", "populate", "2000000").status == 0);
    attach(redis, "--on-stall=300ms", "--min-interval=0s");
    ok(run("redis-benchmark", "-s", scratch("redis.sock"), "-n", "20000", "-q", "get", "key:1"));
    child_start(ARGV("sh", "-c",
                     "exec redis-benchmark -s \"$0\" -n 1000000000 -c 4 -q get key:1 >/dev/null",
                     scratch("redis.sock")));

    ok(run("sh", "-c", "\"$@\" >/dev/null", "sh", REDIS_CLIENT, "keys", "*"));
    await_screen_with("keysCommand", &seen);

    /* Outside a transaction, Redis 8 leaves the freeing to another thread, and does not stall. */
    ok(run("sh", "-c", "printf 'multi\\nflushall sync\\nexec\\n' | \"$@\"", "sh", REDIS_CLIENT));
    await_screen_with("flushallCommand", &seen);
}

/* Its log is a pipe that is full, as a log on a stalled disk would be. */
Test(verdicts_elsewhere, nginx_in_a_handler_that_blocks) {
    static char filler[1 << 16];
    const char *log = scratch("access.log"), *socket = scratch("nginx.sock");

    daemon_start_with_hooks(NULL);
    cr_assert_eq(mkfifo(log, 0600), 0);
    _cleanup_close_ int fd = open(log, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    Child *nginx = nginx_start(format("access_log %s; return 200;", log));

    attach(nginx, "--on-stall=300ms", "--min-interval=0s");
    for (int i = 0; i < 5; i++)
        ok(run("curl", "-s", "--unix-socket", socket, "http://nginx/"));
    while (write(fd, filler, sizeof(filler)) > 0 || write(fd, filler, 1) > 0)
        continue;
    ok(run("curl", "-s", "--unix-socket", socket, "http://nginx/"));
    perform(target_start(ARGV(program("waits"))), "stall 500");
    cr_assert_gt(read(fd, filler, sizeof(filler)), 0);

    assert_contains(await_screen_with(log, &(size_t){0}), "ngx_http_");
}

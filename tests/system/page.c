/* The page of real recordings and of other tools' traces. tests/unit/page-use.c has the details. */
#include "tests/support/browser.h"
#include "tests/system/pt-truth.h"
#include "tests/system/verdict.h"

SUITE(page);

#define KEEPER_LANE ".lane:has(.lane-name[title*=keeper])"
#define page_of(name, ...) ok(ptctl("decode", "-o", scratch(name ".html"), __VA_ARGS__))

static void look_at_the_stall(Child *browser, const char *page, const char *scheme, int width) {
    browser_open(browser, page, scheme, width);
    browser_await_text(browser, "#verdict", "compact_ledger");
    browser_await_text(browser, ".pin.subject", "stall ");
    browser_await_text(browser, KEEPER_LANE " .pin.cause", "cause: ");
    browser_await_text(browser, "#flame-boxes button", "read_balance");
    browser_await_text(browser, "#flame-boxes button", "compact_ledger");
    browser_screenshot(browser, format("page-%d", width));
}

Test(page, a_browser_is_led_from_a_stall_to_its_cause) {
    Child *browser = browser_start();

    daemon_start_with_hooks(NULL);
    Outage outage = outage_start(program("outage"), ARGV("--engine=sample"));
    Child *neighbour = target_start(ARGV(program("stacks")));
    const char *session = attach(neighbour, "--engine=sample");

    outage_play(outage, "mutex");
    const char *recording = snapshot(outage.session), *other = snapshot(session);
    const char *page = page_of("one", recording);

    look_at_the_stall(browser, page, "dark", 390);
    look_at_the_stall(browser, page, "light", 1280);
    browser_do(browser, "click", KEEPER_LANE " .plot||0.5|10");
    browser_await_text(browser, "#flame-boxes button:first-child", "keeper");

    /* The title of each process is its command line. */
    assert_lacks(read_text(page_of("plain", recording, other)), scratch(""));
    browser_open(browser, page_of("two", recording, other, "--program-data"), "light", 1280);
    browser_await_text(browser, "header", "2 processes");
    browser_await_text(browser, "#verdict", "compact_ledger");
    browser_do(browser, "click", "#thread-filter");
    browser_do(browser, "press", "s", "t", "a", "c", "k", "s");
    browser_await_text(browser, ".lane-name", format("%d", neighbour->pid));
    browser_do(browser, "until", "document.querySelector('" KEEPER_LANE "').hidden");
    browser_finish(browser);
}

Test(page, a_browser_draws_imported_traces_with_a_clock_and_without) {
    Child *browser = browser_start();
    Truth *timed = generate(program("branches"), "threads");
    Truth *untimed = generate("--timing=none", program("branches"), "threads");
    const char *data =
        ok(ptctl("decode", format("%s/recording", timed->directory), "-o", scratch("perf.data")));

    browser_open(browser, page_of("timed", data, "--symfs", format("%s.symfs", data)), "light",
                 1280);
    browser_await_text(browser, "#verdict", "no stall was looked for");
    browser_await_text(browser, "#flame-boxes button", "play_round");
    browser_await_text(browser, "#tables th", "Calls");
    browser_screenshot(browser, "page-pt");

    browser_open(browser, page_of("untimed", format("%s/recording", untimed->directory)), "light",
                 1280);
    browser_await_text(browser, "#view-length", "events in view");
    browser_await_text(browser, "#flame-boxes button", "play_round");
    browser_finish(browser);
}

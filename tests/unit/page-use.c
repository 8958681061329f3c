/* The page of a made-up recording, in a browser: by mouse, keys and touch, and with hostile text.
 */
#include "tests/support/browser.h"
#include "tests/unit/page-fixture.h"

SUITE(page_use);

enum { WIDE = 1280, NARROW = 390 };

/* The stalled server's lane comes first, with a row of pins above its calls. */
#define SERVER_PLOT ".lane .plot"
#define ON_SERVER(across, down) SERVER_PLOT "||" #across "|" #down
#define ON_THIRD_CALL(across) ON_SERVER(across, 83)

#define await_view(text) browser_await_text(browser, "#view-length", text " in view")
#define await_caption(text) browser_await_text(browser, "#flame-caption", text)
#define await_flame(text) browser_await_text(browser, "#flame-boxes button", text)
#define await_true(expression) browser_do(browser, "until", expression)
#define await_no_flame(name) \
    await_true("!document.getElementById('flame-boxes').textContent.includes('" name "')")

static void assert_opens_on_the_stall(Child *browser) {
    browser_await_text(browser, "#verdict", "stalled for 601 ms at 12:00:02.000");
    browser_await_text(browser, "#verdict", "compact_ledger");
    browser_await_text(browser, ".pin.subject", "stall 601 ms");
    browser_await_text(browser, ".pin.cause", "cause: running 600 ms in compact_ledger");
    await_caption("The selection: 601 ms from 12:00:02.000");
    await_flame("read_balance 600 ms");
    await_flame("compact_ledger 600 ms");

    await_true(
        "[...document.querySelectorAll('.lane canvas')].every(canvas => canvas.width > 0 &&"
        " canvas.getContext('2d').getImageData(0, 0, canvas.width / 8, canvas.height).data.includes(255))");

    /* The stall takes 1 / 1.6 of the view, in its middle, and nothing is wider than the screen. */
    await_true("(() => { const pin = document.querySelector('.pin.subject'),"
               " a = pin.getBoundingClientRect(), b = pin.parentNode.getBoundingClientRect();"
               " return Math.abs(a.width / b.width - 0.625) < 0.01 &&"
               " Math.abs(a.left + a.right - b.left - b.right) < 2 &&"
               " document.documentElement.scrollWidth <= screen.width; })()");
}

static void use_the_mouse(Child *browser) {
    await_view("962 ms");
    browser_do(browser, "hover", ON_THIRD_CALL(0.5));
    browser_await_text(browser, "#tooltip", "read_balance\n600 ms from 12:00:02.000");
    await_true(
        "document.querySelector('.lane canvas').getContext('2d').getImageData(500, 83, 1, 1).data[3] == 255");

    browser_do(browser, "click", ON_THIRD_CALL(0.5));
    await_caption("The selection: 600 ms");
    await_no_flame("compact_ledger");
    browser_do(browser, "click", ON_THIRD_CALL(0.5), "2");
    await_view("660 ms");

    browser_do(browser, "click", "#zoom-all");
    await_view("5 s");
    browser_do(browser, "drag", ON_SERVER(0.1, 30), ON_SERVER(0.3, 30));
    await_caption("The selection: 1 s from 12:00:00.");
    await_flame("await_request 950 ms");
    await_no_flame("read_balance");
    browser_do(browser, "click", "#flame-boxes button|handle_request 50 ms");
    await_no_flame("await_request");

    browser_do(browser, "click", "#zoom-selection");
    await_view("1.1 s");
    browser_do(browser, "click", "#zoom-in");
    await_view("550 ms");
    browser_do(browser, "ctrlWheel", "#axis", "50");
    await_view("907 ms");

    browser_do(browser, "click", "#clear-selection");
    browser_do(browser, "click", "#overview||0.99|20");
    await_caption("The time in view: 907 ms from 12:00:04.093");
    await_flame("4 threads:");

    browser_do(browser, "click", "#tables th button|Off CPU");
    browser_await_text(browser, "#tables section:first-child tbody tr:first-child", "main");
    browser_do(browser, "click", "#tables section:last-child td button");
    assert_opens_on_the_stall(browser);
}

/* From the top of the page, Tab passes six controls and the list of lanes has one stop. */
static void use_the_keys(Child *browser) {
    browser_do(browser, "press", "Tab", "Tab", "Tab", "Tab", "Tab", "Tab", "Tab");
    browser_await_text(browser, ".lane-name:focus", "server");
    browser_do(browser, "press", "0", "+", "+", "ArrowRight", "ArrowDown", "s");
    await_caption("The selection: 1.25 s from 12:00:02.125");
    await_flame("compact_ledger 475 ms");

    browser_do(browser, "press", "Enter");
    browser_await_text(browser, ".lane-name[aria-expanded=false]", "keeper");
    browser_do(browser, "press", "Tab", "Tab", "Tab", "ArrowDown");
    await_flame("compact_ledger 475 ms");
    await_no_flame("[blocked]");

    browser_do(browser, "press", "Tab", "Tab", "ArrowDown", "ArrowDown");
    browser_await_text(browser, "#flame-detail", "compact_ledger, 475 ms, 100.0%");
}

static void use_fingers(Child *browser) {
    browser_do(browser, "touch", ON_THIRD_CALL(0.5));
    browser_await_text(browser, "#detail", "read_balance, 600 ms");
    browser_do(browser, "touch", "#zoom-all");
    browser_do(browser, "touch", "#clear-selection");
    await_caption("The time in view: 5 s");

    browser_do(browser, "touch", ON_SERVER(0.4, 30), ON_SERVER(0.9, 30), ON_SERVER(0.15, 30));
    await_caption("The time in view: 1.67 s from 12:00:00.");
    browser_do(browser, "touch", ON_SERVER(0.9, 30), ON_SERVER(0.1, 30));
    await_caption("The time in view: 1.67 s from 12:00:01.8");
}

Test(page_use, a_browser_explores_a_stall_by_mouse_keys_and_touch) {
    Child *browser = browser_start();

    given_service(3, 2000, 5000);
    const char *page = fixture_page();

    browser_open(browser, page, "light", WIDE);
    assert_opens_on_the_stall(browser);
    use_the_keys(browser);

    browser_open(browser, page, "light", WIDE);
    use_the_mouse(browser);

    browser_open(browser, page, "dark", NARROW);
    assert_opens_on_the_stall(browser);
    use_fingers(browser);
    browser_finish(browser);
}

/* A manifest is JSON, so only names from the history and the map can be bad UTF-8. */
#define HOSTILE "</script><!--<script>\"'&amp;</title></pre><img src=x onerror=alert(1)>\x1b[0m"
#define SHOWN "</script><!--<script>\"'&amp;</title></pre><img src=x onerror=alert(1)>\\x1b[0m"
#define RUNBOOK "https://wiki.example/run?a=1&b=\"><img/src=x>"

static void given_hostile_service(void) {
    static const Label annotations[] = {
        {HOSTILE, HOSTILE},
        {"runbook", RUNBOOK},
        {"script", "javascript:alert(1)"},
        {"hidden", " \tJaVaScRiPt:alert('https://')"},
        {"data", "data:text/html,<script>alert(1)</script>"},
        {"relative", "//wiki.example/"},
        {"split", "https://wiki.example/\n@other.example"},
    };

    given_service(1, 2000, 5000);
    given_function_name('d', "<!--slot title-->\xff\xc0" HOSTILE);
    given_function_name('e', HOSTILE);
    fixture_manifest.threads.items[0].name = fixture_manifest.process.name = HOSTILE;
    fixture_manifest.reason = fixture_manifest.host.name = HOSTILE;
    fixture_manifest.alert = (ManifestAlert){"2026-01-01T12:00:02Z", HOSTILE,
                                             .generator_url = "HTTP://prometheus.example/graph"};
    for (size_t i = 0; i < ELEMENTSOF(annotations); i++)
        cr_assert_eq(ARRAY_PUSH(&fixture_manifest.alert.annotations, annotations[i]), 0);
    cr_assert_eq(ARRAY_PUSH(&fixture_tables.titles,
                            (TitleSpan){0, 5 * NS_PER_S, text_chain("title\xfe" HOSTILE)}),
                 0);
}

Test(page_use, a_browser_shows_hostile_text_as_text_and_links_only_the_web) {
    static const char *const places[] = {"h1",         "#alert dt",  "#alert dd",
                                         ".lane-name", ".pin.cause", "#flame-boxes button",
                                         "#tables td"};
    Child *browser = browser_start();

    given_hostile_service();
    const char *page = fixture_page("--program-data");
    _cleanup_free_ char *valid = text_to_utf8(read_text(page));
    cr_assert(streq(valid, read_text(page)));

    browser_open(browser, page, "light", WIDE);
    for (size_t i = 0; i < ELEMENTSOF(places); i++)
        browser_await_text(browser, places[i], SHOWN);
    browser_await_text(browser, "#verdict",
                       "(</script><!--<script>\"'&amp;</title></pre><img src=x");
    browser_await_text(browser, ".lane-name", "title\\xfe" SHOWN);
    browser_await_text(browser, "#alert dd", "javascript:alert(1)");
    await_true("document.querySelector('.alert-start').style.left == '40%'");
    browser_do(browser, "hover", ON_THIRD_CALL(0.5));
    browser_await_text(browser, "#tooltip", "<!--slot title-->\\xff\\xc0" SHOWN);
    browser_do(browser, "click", "#flame-boxes button|</script>");
    browser_await_text(browser, "#flame-detail", SHOWN);
    browser_do(browser, "click", "#report summary");
    browser_await_text(browser, "#report pre", SHOWN);

    json_object *seen = await_true(
        "({title: document.title, images: document.images.length, scripts: document.scripts.length,"
        " links: [...document.links].map(link => link.getAttribute('href')).join(' ')})");
    assert_contains(text_at(seen, "/title"), SHOWN " on " SHOWN);
    cr_assert_eq(int_at(seen, "/images"), 0);
    cr_assert_eq(int_at(seen, "/scripts"), 3);
    cr_assert_str_eq(text_at(seen, "/links"), RUNBOOK " HTTP://prometheus.example/graph");

    browser_open(browser, page, "dark", NARROW);
    await_flame(SHOWN);
    await_true("document.documentElement.scrollWidth <= screen.width");
    browser_screenshot(browser, "page-hostile");
    cr_assert_eq(json_object_array_length(browser_do(browser, "mishaps")), 0);

    /* Had any markup got through, the page's policy would still have kept it from working. */
    write_text(scratch("tampered.html"),
               format("%s<script>document.title = 'ran'</script><img src=x.png>", read_text(page)));
    browser_open(browser, scratch("tampered.html"), "light", WIDE);
    await_true("document.title != 'ran'");
    const char *refusals = json_to_line(browser_do(browser, "mishaps"));
    assert_contains(refusals, "script-src");
    assert_contains(refusals, "img-src");
    ok(child_finish(browser));
}

Test(page_use, titles_and_arguments_are_there_only_on_request) {
    ManifestTrigger *hit = &fixture_manifest.trigger;

    given_service(1, 2000, 5000);
    *hit = (ManifestTrigger){TRIGGER_CALL, FIRST_SERVER, 4 * NS_PER_S, .function = "parse"};
    cr_assert_eq(ARRAY_PUSH(&hit->arguments, 0x5ec2e7c0de), 0);
    cr_assert_eq(ARRAY_PUSH(&fixture_tables.titles,
                            (TitleSpan){0, 5 * NS_PER_S, text_chain("shop --password=hunter2")}),
                 0);

    const char *plain = read_text(fixture_page()),
               *full = read_text(fixture_page("--program-data"));
    assert_contains(full, "hunter2");
    assert_contains(full, "5ec2e7c0de");
    assert_lacks(plain, "hunter2");
    assert_lacks(plain, "5ec2e7c0de");
    assert_lacks(plain, format("%ju", (uintmax_t)hit->arguments.items[0]));
    assert_contains(plain, "\"kind\":\"trigger\"");
}

#include "tests/support/browser.h"

#include "common/io.h"

static const char *screenshot_path(const char *name) {
    cr_assert_eq(make_directories(build_path("screenshots"), 0777), 0);
    return build_path(format("screenshots/%s.png", name));
}

json_object *browse(const char *name, const char *scheme, const char *url, const char *expression,
                    const char *const servers[2]) {
    const char *printed = ok(run("node", source_path("tests/rigs/browser/browse.js"),
                                 scratch("browser"), screenshot_path(name), scheme, url, expression,
                                 servers ? servers[0] : NULL, servers ? servers[1] : NULL));
    return json_at(parse_json(printed), "/answer");
}

Child *browser_start(void) {
    return child_start(
        ARGV("node", source_path("tests/rigs/browser/drive.js"), scratch("browser")));
}

static const char *to_json_array(const char *const *words) {
    _cleanup_json_ json_object *array = json_object_new_array();

    for (; *words; words++)
        cr_assert_eq(json_append(array, json_new_text(*words)), 0);
    return format("%s", json_to_line(array));
}

json_object *browser_do_argv(Child *browser, const char *const *words) {
    child_write_line(browser, to_json_array(words));

    json_object *reply = parse_json(child_read_line(browser));
    cr_assert_null(json_object_object_get(reply, "error"), "%s", json_to_line(reply));
    return json_at(reply, "/answer");
}

void browser_open(Child *browser, const char *path, const char *scheme, int width) {
    browser_do(browser, "open", format("file://%s", path), scheme, format("%d", width));
}

void browser_await_text(Child *browser, const char *selector, const char *part) {
    browser_do(browser, "awaitText", selector, part);
}

void browser_screenshot(Child *browser, const char *name) {
    browser_do(browser, "screenshot", screenshot_path(name));
}

void browser_finish(Child *browser) {
    json_object *mishaps = browser_do(browser, "mishaps");

    cr_assert_eq(json_object_array_length(mishaps), 0, "%.4000s", json_to_line(mishaps));
    ok(child_finish(browser));
}

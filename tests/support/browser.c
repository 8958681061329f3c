#include "tests/support/browser.h"

#include "common/io.h"

json_object *browse(const char *name, const char *scheme, const char *url, const char *expression,
                    const char *const servers[2]) {
    skip_under_asan();
    cr_assert_eq(make_directories(build_path("screenshots"), 0777), 0);

    const char *printed =
        ok(run("node", source_path("tests/rigs/browser/browse.js"), scratch("browser"),
               build_path(format("screenshots/%s.png", name)), scheme, url, expression,
               servers ? servers[0] : NULL, servers ? servers[1] : NULL));
    return json_at(parse_json(printed), "/answer");
}

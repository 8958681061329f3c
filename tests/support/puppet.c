#include "tests/support/puppet.h"

Child *puppet_start(void) {
    return target_start(ARGV(program("puppet")));
}

void puppet_do(Child *puppet, const char *command) {
    child_write_line(puppet, command);

    const char *answer = child_read_line(puppet);
    cr_assert_str_eq(answer, skip_prefix(command, "exec") ? "ready" : "done");
}

void puppet_assert_unharmed(Child *puppet) {
    puppet_do(puppet, "churn 1");
    ok(child_finish(puppet));
}

json_object *session_named(const char *name) {
    return json_find(json_at(parse_json(ok(ptctl("list", "--json"))), "/sessions"), "name", name);
}

void await_threads(const char *session, int64_t count) {
    while (int_at(session_named(session), "/threads") != count)
        continue;
}

Child *watch_start(void) {
    Child *watch = child_start(ARGV(product("ptctl"), "watch", "--json"));

    watch_await(watch, "watching");
    return watch;
}

json_object *watch_await(Child *watch, const char *event) {
    for (;;) {
        json_object *next = parse_json(child_read_line(watch));

        if (streq(text_at(next, "/event"), event))
            return next;
    }
}

void assert_sampled(json_object *report, const char *function) {
    json_object *entry = function_in(report, function);

    cr_assert(entry, "no %s in:\n%.4000s", function, json_to_line(report));
    cr_assert_gt(int_at(entry, "/totalNs"), 0);
}

/* Has Duktape run a script in each round. */
#include <duktape.h>
#include <err.h>

#include "rounds.h"

static const char script[] =
    "function round() {"
    "    var users = [], teams = {};"
    "    for (var i = 0; i < 200; i++)"
    "        users.push({id: i, name: 'user ' + i * 7919 % 1000, team: i % 7});"
    "    JSON.parse(JSON.stringify(users))"
    "        .sort(function (a, b) { return a.name.localeCompare(b.name); })"
    "        .forEach(function (user) {"
    "            teams[user.team] = (teams[user.team] || 0) + +/\\d+/.exec(user.name)[0];"
    "        });"
    "}";

static duk_context *context;

__attribute__((noinline)) static void top_level(void) {
    duk_get_global_string(context, "round");
    if (duk_pcall(context, 0) != 0)
        errx(1, "%s", duk_safe_to_string(context, -1));
    duk_set_top(context, 0);
    __asm__ volatile(""); /* A tail call would end this one early. */
}

int main(int argc, char **argv) {
    context = duk_create_heap_default();
    if (!context || duk_peval_string(context, script) != 0)
        errx(1, "Duktape does not take the script");
    return run_rounds(argc, argv, top_level);
}

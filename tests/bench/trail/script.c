/* Has Duktape run a script for so many rounds, and prints the nanoseconds that it took. */
#include <duktape.h>
#include <err.h>
#include <stdio.h>

#include "stopwatch.h"

static const char script[] =
    "for (var round = 0; round < rounds; round++) {"
    "    var users = [], teams = {};"
    "    for (var i = 0; i < 200; i++)"
    "        users.push({id: i, name: 'user ' + i * 7919 % 1000, team: i % 7});"
    "    JSON.parse(JSON.stringify(users))"
    "        .sort(function (a, b) { return a.name.localeCompare(b.name); })"
    "        .forEach(function (user) {"
    "            teams[user.team] = (teams[user.team] || 0) + +/\\d+/.exec(user.name)[0];"
    "        });"
    "}";

int main(int argc, char **argv) {
    duk_context *context = duk_create_heap_default();

    if (argc != 2 || !context)
        errx(2, "usage: script ROUNDS");
    duk_push_number(context, strtod(argv[1], NULL));
    duk_put_global_string(context, "rounds");

    double start_ns = now_ns();
    if (duk_peval_string(context, script) != 0)
        errx(1, "%s", duk_safe_to_string(context, -1));
    printf("%f\n", now_ns() - start_ns);
    duk_destroy_heap(context);
}

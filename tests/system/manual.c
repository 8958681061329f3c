/* --help, the man pages and the completions, which must all know the same commands and options. */
#include "tests/support/puppet.h"

SUITE(manual);

#define FOREACH_LINE(line, text) \
    for (char *line##_rest = format("%s", text), *(line); ((line) = strsep(&line##_rest, "\n"));)
#define FOREACH_SHELL(shell) FOREACH_LINE(shell, "bash\nzsh")

/* Each match of a Perl regular expression, on a line of its own. There must be one. */
static char *matches(const char *text, const char *pattern) {
    write_text(scratch("text"), text);
    return ok(run("grep", "-oP", pattern, scratch("text")));
}

static char *commands(void) {
    return matches(ok(ptctl("--help")), "^  \\K[a-z]+(?=  )");
}

static char *options_in(const char *help) {
    return matches(help, "^  (-., |    )\\K--[a-z-]+");
}

/* Its source, without the marks for fonts and hyphens. */
static char *man_page(const char *name) {
    return ok(run("sed", "-E", "s/\\\\f.|\\\\&//g; s/\\\\-/-/g",
                  build_path(format("docs/man/%s", name))));
}

/* The line's words after completion, each between two newlines. */
static char *completed(const char *shell, const char *line) {
    char *directory = ok(run("dirname", product("ptctl")));

    return format("\n%s\n",
                  ok(run("env", format("PATH=%s:%s", directory, getenv("PATH")),
                         source_path("tests/system/complete.sh"), shell, scratch("home"), line)));
}

static void assert_offers(const char *shell, const char *line, const char *words) {
    const char *offered = completed(shell, line);

    FOREACH_LINE(word, words)
        cr_assert(strstr(offered, format("\n%s\n", word)), "%s: '%s' lacks '%s':%s", shell, line,
                  word, offered);
}

Test(manual, everything_has_a_version_and_help_with_an_example) {
    FOREACH_LINE(name, "ptctl\npttraced\npttrace-alerts") {
        assert_contains(ok(run(product(name), "--help")), format("Example:\n  %s ", name));
        cr_assert_str_eq(ok(run(product(name), "--version")), format("%s " PTTRACE_VERSION, name));
    }
    FOREACH_LINE(command, commands()) {
        const char *help = ok(ptctl(command, "--help"));

        assert_contains(help, format("Usage: ptctl %s ", command));
        assert_contains(strstr(help, "\nExample:\n") ?: "", format("ptctl %s", command));
        cr_assert_str_eq(ok(ptctl(command, "--version")), "ptctl " PTTRACE_VERSION);
    }
}

Test(manual, man_pages_have_every_command_and_option) {
    const char *page = man_page("ptctl.1");

    FOREACH_LINE(command, commands()) {
        const char *start = strstr(page, format("\n.SS %s\n", command));
        cr_assert(start, "ptctl(1) lacks %s", command);

        const char *section =
            format("%.*s --help --version", (int)(strstr(start, "\nExample:") - start), start);
        FOREACH_LINE(option, options_in(ok(ptctl(command, "--help"))))
            assert_contains(section, option);
    }
    FOREACH_LINE(name, "pttraced\npttrace-alerts") {
        page = man_page(format("%s.8", name));
        FOREACH_LINE(option, options_in(ok(run(product(name), "--help"))))
            assert_contains(page, option);
    }
}

Test(manual, man_pages_have_every_setting_and_function) {
    const char *settings = man_page("pttraced.conf.5"), *library = man_page("pttrail.3");

    FOREACH_LINE(key, matches(read_text(source_path("etc/pttraced.conf")), "^#\\K[a-z-]+(?= =)"))
        assert_contains(settings, key);
    FOREACH_LINE(function, matches(read_text(source_path("client/runtime/pttrail.h")),
                                   "^\\w+ pttrail_\\w+\\(.*;"))
        assert_contains(library, function);
}

Test(manual, shells_complete_every_command_and_option) {
    FOREACH_SHELL(shell)
        assert_offers(shell, "ptctl ", commands());
    FOREACH_LINE(name, "pttraced\npttrace-alerts")
        FOREACH_SHELL(shell)
            assert_offers(shell, format("%s --", product(name)),
                          options_in(ok(run(product(name), "--help"))));
    FOREACH_LINE(command, commands()) {
        const char *options = options_in(ok(ptctl(command, "--help")));

        FOREACH_SHELL(shell)
            assert_offers(shell, format("ptctl %s --", command), options);
    }
}

Test(manual, shells_complete_every_choice_that_a_refusal_lists) {
    FOREACH_LINE(option, "decode --format\ndecode --decoder\nrun --engine\nrun --timing\n"
                         "run --stacks") {
        const char *refusal = run("sh", "-c", format("\"$0\" %s X", option), product("ptctl")).err;
        const char *list = matches(refusal, "(; use|is not( one of)?) \\K[^;]+");
        const char *choices = matches(list, "\\b(?!or\\b)\\w+");

        FOREACH_SHELL(shell)
            assert_offers(shell, format("ptctl %s ", option), choices);
    }
}

Test(manual, shells_complete_the_next_item_of_a_list) {
    FOREACH_SHELL(shell)
        assert_offers(shell, "ptctl attach --engine pt,sa", "pt,sample");
}

Test(manual, shells_complete_sessions_and_recordings) {
    daemon_start(NULL);
    attach(puppet_start(), "--name", "web");
    attach(puppet_start(), "--name", "db:main");

    const char *recording = snapshot("web"), *socket = format("%s", getenv("PTTRACE_SOCKET"));
    FOREACH_SHELL(shell) {
        assert_offers(shell, "ptctl snapshot ", "web\ndb:main");
        assert_offers(shell, "ptctl arm --for 1s db:m", "db:main");
        cr_assert_str_eq(completed(shell, "ptctl stop w"), "\nptctl\nstop\nweb\n");
        assert_offers(shell, "ptctl report ", format("latest\n%s", recording));
        assert_offers(shell, "ptctl rm ", path_basename(recording));
    }

    setenv("PTTRACE_SOCKET", scratch("absent.sock"), true);
    FOREACH_SHELL(shell) {
        cr_assert_str_eq(completed(shell, "ptctl stop w"), "\nptctl\nstop\nw\n");
        assert_offers(shell, format("ptctl --socket %s stop w", socket), "web");
        assert_offers(shell, format("ptctl stop --socket=%s w", socket), "web");
    }
}

Test(manual, shells_complete_units_files_and_a_command_to_run) {
    ok(run("mkdir", scratch("bin"), scratch("home")));
    write_text(scratch("home/run.trail"), "");
    write_text(scratch("bin/systemctl"), "#!/bin/sh\n"
                                         "echo 'shop.service loaded active running Shop'\n"
                                         "printf '%s\\n' 'a\\x2d$(>ran).scope loaded active'\n");
    ok(run("chmod", "+x", scratch("bin/systemctl")));
    setenv("PATH", format("%s:%s", scratch("bin"), getenv("PATH")), true);
    setenv("PTTRACE_SOCKET", scratch("absent.sock"), true);

    FOREACH_SHELL(shell) {
        assert_offers(shell, "ptctl attach --unit ", "shop.service\na\\x2d$(>ran).scope");
        assert_offers(shell, "ptctl snapshot --unit=sh", "--unit=shop.service");
        assert_offers(shell, "ptctl decode ru", "run.trail");
        assert_offers(shell, "ptctl diff latest ru", "run.trail");
        assert_offers(shell, "ptctl view la", "latest");
        assert_contains(completed(shell, "ptctl view --ui fun"), "\nfunctions");
        assert_offers(shell, "ptctl decode latest -o ru", "run.trail");
        assert_offers(shell, "ptctl run --label a=b -- sha256s", "sha256sum");
        assert_offers(shell, "ptctl run sha256s", "sha256sum");
    }
    cr_assert_neq(access(scratch("home/ran"), F_OK), 0);
}

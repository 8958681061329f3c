/* Calls that are wrong before any daemon is asked. */
#include "tests/support/support.h"

SUITE(command_line);

Test(command_line, a_wrong_call_gets_one_line_and_exit_code_2) {
    assert_refused(run(product("ptctl")), 2, "no command");
    assert_refused(ptctl("frobnicate"), 2, "unknown command 'frobnicate'");
    assert_refused(ptctl("list", "--frob"), 2, "unknown option '--frob'");
    assert_refused(ptctl("list", "extra"), 2, "unexpected argument");
    assert_refused(ptctl("attach"), 2, "no pid");
    assert_refused(ptctl("attach", "nginx"), 2, "'nginx' is not a pid");
    assert_refused(ptctl("attach", "1", "--buffer"), 2, "needs a value");
    assert_refused(ptctl("attach", "1", "--buffer", "lots"), 2, "'lots' is not a size");
    assert_refused(ptctl("attach", "1", "--engine", "magic"), 2, "unknown engine");
    assert_refused(ptctl("attach", "1", "--label", "bare"), 2, "KEY=VALUE");
    assert_refused(ptctl("attach", "1", "2", "--name", "x"), 2, "--name names one");
    assert_refused(ptctl("run"), 2, "no command");
    assert_refused(ptctl("snapshot"), 2, "give a session");
    assert_refused(ptctl("stop", "x", "--all"), 2, "--all goes without");
    assert_refused(run(product("pttraced"), "now"), 2, "unexpected argument");
}

Test(command_line, without_a_daemon_the_way_out_is_told) {
    setenv("PTTRACE_SOCKET", scratch("absent.sock"), true);
    assert_refused(ptctl("list"), 1, format("no daemon listens on %s", scratch("absent.sock")));
    assert_refused(ptctl("attach", "1"), 1, "systemctl");
    assert_refused(ptctl("--socket", scratch("other.sock"), "watch"), 1, "other.sock");
}

Test(command_line, output_that_cannot_be_written_is_a_failure) {
    assert_refused(run("sh", "-c", "\"$0\" --help >/dev/full", product("ptctl")), 1, "No space");
}

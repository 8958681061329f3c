#include "tests/support/support.h"

SUITE(command_line);

Test(command_line, an_unknown_command_is_a_wrong_call) {
    assert_refused(ptctl("frobnicate"), 2, "ptctl --help");
}

/* Throws across three frames, with a destructor and a rethrow on the way; or out of a recursion. */
extern "C" {
#include "detours.h"

struct Guard {
    __attribute__((always_inline)) ~Guard() {
        mark();
    }
};

FRAME(third) {
    throw 1;
}

FRAME(second) {
    Guard guard;
    third();
}

FRAME(first) {
    try {
        second();
    } catch (int) {
        mark();
        throw;
    }
}

static int throws_in_a_row;

/* Only the second level of five catches. */
OPAQUE void descend(int level) {
    if (level == 5)
        third();
    else if (level != 2)
        descend(level + 1);

    for (int i = 0; level == 2 && i < throws_in_a_row; i++) {
        try {
            descend(level + 1);
        } catch (int) {
            mark();
        }
    }
    KEEP_FRAME();
}
}

/* With one argument, the recursion returns after each throw; with two, only after the last. */
int main(int argc, char **) { // NOLINT(bugprone-exception-escape)
    if (argc > 1) {
        throws_in_a_row = argc > 2 ? ROUNDS / 10 : 1;
        for (int i = 0; i < ROUNDS / 10; i += throws_in_a_row)
            descend(1);
        return 0;
    }

    for (int i = 0; i < ROUNDS; i++) {
        try {
            first();
        } catch (int) {
            mark();
        }
    }
}

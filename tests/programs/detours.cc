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

/* Only the second level of five catches. */
OPAQUE void descend(int level) {
    if (level == 5) {
        third();
    } else if (level != 2) {
        descend(level + 1);
    } else {
        try {
            descend(level + 1);
        } catch (int) {
            mark();
        }
    }
    KEEP_FRAME();
}
}

int main(int argc, char **) {
    for (int i = 0; i < ROUNDS; i++) {
        try {
            argc > 1 ? descend(1) : first();
        } catch (int) {
            mark();
        }
    }
}

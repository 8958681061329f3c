/* Functions whose addresses are those of PLT stubs. With LIBRARY, the part that is one. */
int in_library(int n);

#ifdef LIBRARY
int in_library(int n) {
    return n + 1;
}
#else
__attribute__((target_clones("avx2", "default"))) int cloned(int n);

__attribute__((target_clones("avx2", "default"))) int cloned(int n) {
    return n + 1;
}

static int chosen(int n) {
    return n + 1;
}

__attribute__((used)) static int (*choose(void))(int) {
    int (*volatile choice)(int) = chosen; /* Or clang 19 inlines it, and there is no stub. */

    return choice;
}

int indirect(int n) __attribute__((ifunc("choose")));

int main(void) {
    /* If the program is not position-independent, its stub is now the address for all. */
    int (*volatile taken)(int) = in_library;

    return taken(indirect(cloned(-3)));
}
#endif

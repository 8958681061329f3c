/* Built twice, with and without DETOUR: two libraries of one size whose code differs. */
static volatile unsigned sink;

void plugin_entry(void);

__attribute__((noinline)) static void step(void) {
    sink++;
}

#ifdef DETOUR
__attribute__((noinline)) static void detour(void) {
    step();
    step();
    sink++;
}
#endif

void plugin_entry(void) {
    for (int i = 0; i < 10; i++) {
#ifdef DETOUR
        detour();
#endif
        step();
    }
}

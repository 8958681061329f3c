/* Built twice, with two names of one length for WORK, so that both lie at the same address. */
void plugin_run(void);

static volatile int sink;

static void WORK(void) {
    sink++;
}

__attribute__((constructor)) static void plugin_load(void) {
    WORK();
}

__attribute__((destructor)) static void plugin_unload(void) {
    WORK();
}

void plugin_run(void) {
    WORK();
}

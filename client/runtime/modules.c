/* The modules that have patch sites, and the program's side of proto/switchboard.h. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/syscall.h>

#include "client/runtime/runtime.h"

/* A module waits for the switcher for so many naps, which make two seconds. */
enum { NAP_NS = 10 * NS_PER_MS, MOST_NAPS = 200 };

/* Under the lock. The switchboard has them in the same places. */
static struct {
    const ModuleSites *sites[SWITCHBOARD_MODULES];
    uint32_t used;
    uint32_t last_serial;
    uint32_t waited_in_vain; /* In this session, and so no other module waits. */
} modules;

static Switchboard *board(void) {
    return switchboard_of(runtime.control);
}

void ring_doorbell(uint32_t why) {
    board()->doorbell++;
    if (switchboard_has_switcher(board()))
        syscall(SYS_futex, &board()->doorbell, FUTEX_WAKE_BITSET, INT_MAX, NULL, NULL, why);
    else if (board()->serving)
        wake_daemon();
}

static void nap_while(_Atomic uint32_t *word, uint32_t value) {
    syscall(SYS_futex, word, FUTEX_WAIT, value, &(struct timespec){.tv_nsec = NAP_NS});
}

static uint32_t list(uint32_t place) {
    board()->modules[place].sites = (uint64_t)modules.sites[place];
    board()->modules[place].serial = ++modules.last_serial;
    board()->modules_used = modules.used;
    return modules.last_serial;
}

/* After an exec, the switcher that is named here can reach only the old image's memory. */
void modules_list_all(void) {
    uint32_t left_over = MIN(board()->modules_used, SWITCHBOARD_MODULES);

    if (left_over > 0) {
        board()->switcher = 0;
        board()->modules_used = 0;
        memset(board()->modules, 0, left_over * sizeof(ListedModule));
    }
    for (uint32_t place = 0; place < modules.used; place++)
        if (modules.sites[place])
            list(place);
}

/* With NULL, finds a free place. Gives `used` if there is none. */
static uint32_t find_place(const ModuleSites *sites) {
    uint32_t place = 0;

    while (place < modules.used && modules.sites[place] != sites)
        place++;
    return place;
}

static uint32_t session_being_served(void) {
    uint32_t session = *pttrail_state & ~TRAIL_PAUSED;

    return board()->serving == session ? session : 0;
}

static void await_switcher(ListedModule *listed, uint32_t serial) {
    for (int naps = 0; naps < MOST_NAPS; naps++) {
        uint32_t served = listed->served, session = session_being_served();

        if (served == serial || session == 0)
            return;
        if (session == modules.waited_in_vain)
            break;
        if (naps > 0)
            area_check_daemon(session);
        nap_while(&listed->served, served);
    }
    modules.waited_in_vain = session_being_served();
    board()->modules_missed++;
}

typedef struct OwnModule {
    int memory_fd;
    const ModuleSites *sites;
} OwnModule;

static int switch_on(const PatchSite *site, void *context) {
    const OwnModule *own = context;

    return patch_site_switch(own->memory_fd, own->sites, site, true);
}

static void switch_on_for_file(const ModuleSites *sites) {
    OwnModule own = {(int)syscall(SYS_openat, AT_FDCWD, "/proc/self/mem", O_RDWR | O_CLOEXEC),
                     sites};

    int r = own.memory_fd < 0 ? negative_errno()
                              : patch_sites_visit(own.memory_fd, sites, switch_on, &own);
    if (own.memory_fd >= 0)
        syscall(SYS_close, own.memory_fd);
    if (r < 0)
        file_warn_of_sites(r);
}

static bool has_sites(const ModuleSites *sites) {
    return module_table_bytes(sites, SITES_GCC) > 0 ||
           module_table_bytes(sites, SITES_CLANG_EXITS) > 0;
}

void pttrail_add_sites(const ModuleSites *sites) {
    runtime_start();
    if (!has_sites(sites) || !is_running_here())
        return;

    HUSHED;
    if (runtime.to_file) {
        switch_on_for_file(sites);
        return;
    }

    pthread_mutex_lock(&runtime.lock);
    uint32_t place = find_place(NULL), serial = 0;
    if (place < SWITCHBOARD_MODULES) {
        modules.sites[place] = sites;
        modules.used = MAX(modules.used, place + 1);
        serial = list(place);
    }
    pthread_mutex_unlock(&runtime.lock);

    if (serial == 0) {
        board()->modules_missed++;
    } else if (board()->serving) {
        ring_doorbell(DOORBELL_MODULES);
        await_switcher(&board()->modules[place], serial);
    }
}

/* The wait has no limit, as other code may be mapped here next. It ends when the switcher dies. */
void pttrail_remove_sites(const ModuleSites *sites) {
    if (!has_sites(sites) || !is_running_here() || runtime.to_file)
        return;

    Hush before = hush();
    pthread_mutex_lock(&runtime.lock);
    uint32_t place = find_place(sites);
    if (place < modules.used) {
        modules.sites[place] = NULL;
        board()->modules[place].serial = 0;
    }
    pthread_mutex_unlock(&runtime.lock);
    unhush(&before);

    for (int naps = 1; board()->writing == place + 1 && switchboard_has_switcher(board()); naps++) {
        if (naps % MOST_NAPS == 0) {
            board()->impatient = true;
            wake_daemon();
        }
        nap_while(&board()->writing, place + 1);
    }
    errno = before.saved_errno;
}

/* The modules that a process has listed, their sites, and all writing to its code. */
#include <limits.h>
#include <sys/syscall.h>

#include "daemon/helper/switcher/switcher.h"

/* In all of a process's modules. A worker keeps 24 bytes for each. */
enum { MAX_SITES = 2 * MAX_MODULE_SITES };

static void wake_all(_Atomic uint32_t *word) {
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

/* Keeps the module from being unloaded until release(). False if it has been already. */
static bool hold(SiteSwitcher *switcher, const Module *module) {
    uint32_t place = (uint32_t)(module - switcher->modules.items);

    if (!switcher_is_in_charge(switcher))
        return false;
    switcher->board->writing = place + 1;
    return switcher->board->modules[place].serial == module->serial;
}

static void release(SiteSwitcher *switcher) {
    if (!switcher_is_in_charge(switcher))
        return;
    switcher->board->writing = 0;
    wake_all(&switcher->board->writing);
}

static void forget(SiteSwitcher *switcher, Module *module) {
    switcher->site_count -= module->sites.count;
    array_clear(&module->sites);
    array_clear(&module->functions);
    module->serial = 0;
}

static int add_site(const PatchSite *site, void *module) {
    return ARRAY_PUSH(&((Module *)module)->sites, *site);
}

static int compare_sites(const void *a, const void *b) {
    const PatchSite *left = a, *right = b;

    return COMPARE(left->function, right->function) ?: COMPARE(left->is_entry, right->is_entry);
}

static int read_sites(SiteSwitcher *switcher, Module *module, uint64_t address) {
    ssize_t n = pread(switcher->memory_fd, &module->listing, sizeof(ModuleSites), (off_t)address);
    if (n != sizeof(ModuleSites))
        return n == 0 ? -ESRCH : -EBADMSG;

    int r = patch_sites_visit(switcher->memory_fd, &module->listing, add_site, module);
    switcher->site_count += module->sites.count;
    if (r < 0 || switcher->site_count > MAX_SITES)
        return r < 0 ? r : -E2BIG;

    ARRAY_SORT(&module->sites, compare_sites);
    for (uint32_t first = 0, end; first < module->sites.count; first = end) {
        const PatchSite *sites = module->sites.items;

        for (end = first;
             end < module->sites.count && patch_sites_share_function(&sites[first], &sites[end]);)
            end++;
        if (sites[end - 1].is_entry &&
            ARRAY_PUSH(&module->functions,
                       (PatchedFunction){sites[end - 1].address, first, end - first}) < 0)
            return -ENOMEM;
    }
    return 0;
}

/*
 * The entry is the first to go on and the last to go off, as a call that lacks its return misleads
 * less than a return that lacks its call. Returns 0 if the entry is no site.
 */
static int switch_function(const SiteSwitcher *switcher, const Module *module,
                           PatchedFunction *function, bool on) {
    const PatchSite *sites = module->sites.items + function->first_site;

    for (uint32_t i = 0; i < function->site_count; i++) {
        const PatchSite *site = &sites[on ? function->site_count - 1 - i : i];

        int r = patch_site_switch(switcher->memory_fd, &module->listing, site, on);
        if (r < 0 || (r == 0 && on && i == 0))
            return r;
        function->on |= on;
    }
    function->on = on;
    return 1;
}

/* After the session's end, this only learns the sites, for them to be switched off. */
static int take_up(SiteSwitcher *switcher, Module *module, uint64_t address) {
    bool is_recording = switcher->board->serving == switcher->area.session;
    size_t refused = 0;

    int r = read_sites(switcher, module, address);
    ARRAY_FOREACH(function, &module->functions) {
        function->on = !is_recording;
        if (r >= 0 && is_recording) {
            r = switch_function(switcher, module, function, true);
            refused += r == 0;
        }
    }
    if (r >= 0 && refused > 0)
        error_format(&switcher->log->trouble, 0,
                     "%zu of the functions are not recorded, as their patch sites hold other code, "
                     "such as a breakpoint",
                     refused);
    return r;
}

static void tell_of_failure(const SiteSwitcher *switcher, int code) {
    error_format(&switcher->log->trouble, 0, "some calls are not recorded, as %s",
                 code == -EPERM     ? "the kernel refuses writes to the program's code"
                 : code == -EBADMSG ? "the program has a damaged table of patch sites"
                                    : "the program has too many patch sites");
}

static int serve(SiteSwitcher *switcher, Module *module, ListedModule *listed) {
    uint32_t serial = listed->serial;

    if (serial == module->serial)
        return 0;
    forget(switcher, module);
    module->serial = serial;
    if (serial == 0)
        return 0;

    int r = hold(switcher, module) ? take_up(switcher, module, listed->sites) : 0;
    release(switcher);
    if (r == -ESRCH || !switcher_is_in_charge(switcher))
        return -ESRCH;
    if (r < 0)
        tell_of_failure(switcher, r);
    listed->served = serial;
    wake_all(&listed->served);
    return r == -EPERM ? r : 0;
}

int modules_serve(SiteSwitcher *switcher) {
    uint32_t used = switcher->board->modules_used;
    int result = 0;

    while (switcher->modules.count < MIN(used, SWITCHBOARD_MODULES))
        if (ARRAY_PUSH(&switcher->modules, (Module){0}) < 0)
            return -ENOMEM;
    for (size_t place = 0; place < switcher->modules.count && result != -ESRCH; place++)
        result = serve(switcher, &switcher->modules.items[place], &switcher->board->modules[place])
                     ?: result;
    return result;
}

int modules_switch_off(SiteSwitcher *switcher, Module *module, PatchedFunction *function) {
    int r = hold(switcher, module) ? switch_function(switcher, module, function, false) : 0;

    release(switcher);
    return r;
}

void modules_switch_all_off(SiteSwitcher *switcher) {
    ARRAY_FOREACH(module, &switcher->modules) {
        bool is_there = hold(switcher, module);

        ARRAY_FOREACH(function, &module->functions)
            if (is_there && function->on && switcher_is_in_charge(switcher))
                is_there = switch_function(switcher, module, function, false) >= 0;
        release(switcher);
        forget(switcher, module);
    }
    array_clear(&switcher->modules);
}

PatchedFunction *modules_find(const SiteSwitcher *switcher, uint64_t address, Module **ret_module) {
    ARRAY_FOREACH(module, &switcher->modules) {
        size_t below = ARRAY_COUNT_UP_TO(&module->functions, address, address);

        if (below > 0 && module->functions.items[below - 1].address == address) {
            *ret_module = module;
            return &module->functions.items[below - 1];
        }
    }
    return NULL;
}

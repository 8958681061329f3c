#include "daemon/trigger/placement.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "common/text.h"

typedef struct Placer {
    Placement *placement;
    const TriggerSpec *spec;
    Visit *visit;
    bool keeps_breakpoints; /* Those that are left are for callers. */
} Placer;

/* NULL for a file that the owner cannot read. */
static const FileIdentity *identity_of(const Placer *placer, const Mapping *mapping) {
    const MappedFile *file =
        mapping->inode ? code_map_newest_file(&placer->visit->code->map, mapping) : NULL;

    return file && file->image ? image_identity(file->image) : NULL;
}

static SearchedFile *searched(const Placer *placer, const Mapping *mapping) {
    const FileIdentity *identity = identity_of(placer, mapping);

    return ARRAY_FIND(known, &placer->placement->files,
                      (known->file && probe_file_is_still(known->file, mapping)) ||
                          (identity && memcmp(&known->identity, identity, sizeof(*identity)) == 0));
}

static bool is_candidate(const TriggerSpec *spec, const Mapping *mapping) {
    return !*spec->library || mapping_is_named(mapping, spec->library);
}

/* nm and readelf show a symbol with its version, as in "open@GLIBC_2.2.5" or "open@@GLIBC_2.2.5".
 */
static const char *version_in(const TriggerSpec *spec) {
    const char *version = spec->library + (*spec->library == '@');

    return isupper((unsigned char)*version) && !strstr(version, ".so") ? version : NULL;
}

static int find_sites(Placer *placer, const Mapping *mapping, SearchedFile *file, Error *error) {
    const TriggerSpec *spec = placer->spec;
    Placement *placement = placer->placement;
    bool candidate = is_candidate(spec, mapping);

    /* Without a name, that leaves the ways out of a call that the file offers. */
    FunctionQuery query =
        function_query(mapping->path, candidate || version_in(spec) ? spec->function : NULL,
                       candidate ? NULL : version_in(spec), spec->threshold_ns > 0);
    if (!*query.name && !query.exits)
        return 0;

    int r = visit_start_parser(placer->visit, error);
    if (r >= 0)
        r = probe_set_open_file(placement->probes, placer->visit->worker, mapping, &file->file,
                                error);
    if (r < 0)
        return r == -ENOENT ? 0 : r;

    r = worker_find_probes(placer->visit->parser, probe_file_fd(file->file), &query, &file->sites,
                           &placement->caveat, error);
    if (r >= 0 && file->sites.count > 0)
        r = probe_set_check_sites(placement->probes, file->file, &file->sites, error);
    if (r < 0 || file->sites.count == 0) {
        probe_set_close_file(placement->probes, TAKE_PTR(file->file));
        array_clear(&file->sites);
    }
    return r;
}

static int search_file(Placer *placer, const Mapping *mapping, Error *error) {
    Placement *placement = placer->placement;
    SearchedFile file = {*identity_of(placer, mapping)};

    int r = ARRAY_RESERVE(&placement->files, 1) < 0 ? error_oom(error)
                                                    : find_sites(placer, mapping, &file, error);
    return r < 0 ? r : ARRAY_PUSH(&placement->files, file);
}

static const Mapping *mapping_at(const Placer *placer, uint64_t address) {
    return ARRAY_FIND(mapping, &placer->visit->mapped,
                      address >= mapping->start && address < mapping->end);
}

static Caution caution_for(const Placer *placer, const Mapping *mapping) {
    if (placer->visit->tracee->request.hardware_probes)
        return CAUTION_HARDWARE_ONLY;
    if (!mapping_is_generated(mapping) && (mapping->writable || mapping->shared))
        return CAUTION_WRITABLE;
    return clock_ns(RECORDING_CLOCK) < placer->placement->starting_until_ns ? CAUTION_STARTING
                                                                            : CAUTION_NONE;
}

static uint64_t address_of(const Mapping *mapping, const ProbeSite *site) {
    return mapping->start - mapping->offset + site->offset;
}

/* Where a loader has moved the code to anonymous memory, it is at the address that it had. */
static int place_site(const Placer *placer, const Mapping *mapping, const SearchedFile *file,
                      const ProbeSite *site, Error *error) {
    uint64_t address = address_of(mapping, site);
    const Mapping *holder = mapping_at(placer, address);

    if (holder != mapping && !(holder && mapping_is_generated(holder)))
        return 0;

    ProbeRequest request = {*site, holder == mapping ? file->file : NULL, address,
                            caution_for(placer, holder)};
    return probe_set_place(placer->placement->probes, placer->visit->worker, &request, error);
}

/* A call can be seen to end without these, if later and less surely, so a failure is no error. */
static void place_landings(const Placer *placer, const Mapping *mapping, const SearchedFile *file) {
    Error ignored;

    ARRAY_FOREACH(site, &file->sites)
        if (site->role >= PROBE_LANDING)
            place_site(placer, mapping, file, site, &ignored);
}

static bool takes_breakpoints(const Placer *placer, const Mapping *mapping,
                              const SearchedFile *file, const ProbeSite *entry) {
    Caution caution = caution_for(placer, mapping);

    return mapping_at(placer, address_of(mapping, entry)) != mapping ||
           probe_file_refuses_uprobes(file->file) ||
           (caution == CAUTION_STARTING ? probe_file_is_program(file->file)
                                        : caution != CAUTION_NONE);
}

/*
 * The sites of one function are its entry and then its returns. The entry is probed last, so that
 * no call is seen to begin whose end could not be. If the returns need more breakpoints than there
 * are, the function is timed by its callers' probes instead.
 */
static int place_function(Placer *placer, const Mapping *mapping, const SearchedFile *file,
                          const ProbeSite *entry, Error *error) {
    const ProbeSite *end = entry + 1;
    Placement *placement = placer->placement;
    const Mapping *holder = mapping_at(placer, address_of(mapping, entry));
    bool by_callers = entry->may_leave;

    if (holder != mapping && !(holder && mapping_is_generated(holder)))
        return 0;
    while (end < file->sites.items + file->sites.count && end->role == PROBE_RET)
        end++;
    if (takes_breakpoints(placer, mapping, file, entry) &&
        !probe_set_has(placement->probes, address_of(mapping, entry), PROBE_ENTRY)) {
        size_t free = probe_set_count_free_breakpoints(placement->probes);
        size_t needed = (size_t)(end - entry) + by_callers;

        if (placer->keeps_breakpoints || free < MIN(needed, 2))
            return probe_set_lacks_breakpoint(caution_for(placer, mapping), error);
        by_callers |= needed > free;
        end = needed > free ? entry + 1 : end;
    } else if (takes_breakpoints(placer, mapping, file, entry)) {
        placer->keeps_breakpoints = placement->may_leave;
        return 0;
    }

    for (const ProbeSite *site = end - 1; site >= entry; site--) {
        int r = place_site(placer, mapping, file, site, error);

        if (site > entry && (r == -ENOSPC || r == -EAGAIN))
            by_callers = true;
        else if (r < 0)
            return r;
    }
    placement->may_leave |= by_callers;
    placer->keeps_breakpoints |= by_callers;
    return 0;
}

static int place_all(Placer *placer, Error *error) {
    const Mappings *mappings = &placer->visit->mapped;
    int r = 0;

    ARRAY_FOREACH(mapping, mappings)
        if (searched(placer, mapping))
            place_landings(placer, mapping, searched(placer, mapping));
    ARRAY_FOREACH(mapping, mappings) {
        const SearchedFile *file = searched(placer, mapping);

        for (size_t i = 0; file && r >= 0 && i < file->sites.count; i++)
            if (file->sites.items[i].role == PROBE_ENTRY)
                r = place_function(placer, mapping, file, &file->sites.items[i], error);
    }
    return r;
}

static int refuse_unknown(Placer *placer, Error *error) {
    ProbeSet *probes = placer->placement->probes;
    const TriggerSpec *spec = placer->spec;
    NearNames near = {0};

    ARRAY_FOREACH(mapping, &placer->visit->mapped) {
        FunctionQuery query = function_query(mapping->path, spec->function, NULL, false);
        ProbeFile *file;

        if (!searched(placer, mapping) || !is_candidate(spec, mapping) || !placer->visit->parser ||
            probe_set_open_file(probes, placer->visit->worker, mapping, &file, error) < 0)
            continue;
        worker_find_near_names(placer->visit->parser, probe_file_fd(file), &query, &near, error);
        probe_set_close_file(probes, file);
    }

    error_format(error, 0, "process %d has no such function", placer->visit->tracee->target.pid);
    if (!*near.items[0].text)
        return error_set(
            error, -EINVAL,
            "%s; it may be inlined, stripped or a script's, or in a library that is loaded later "
            "(write FUNCTION@LIBRARY)",
            error->text);
    for (size_t i = 0; i < MAX_NEAR_NAMES && *near.items[i].text; i++)
        error_format(error, 0, "%s%s%s", error->text,
                     i ? ", " : "; near matches: ", near.items[i].text);
    return -EINVAL;
}

/* For a process whose exec the session has not seen. One that waits for input has started. */
static uint64_t guess_end_of_start_up(Visit *visit) {
    uint64_t tick_ns = NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK), now = clock_ns(RECORDING_CLOCK);
    uint64_t age_ns = clock_ns(CLOCK_BOOTTIME) - visit->tracee->process_start * tick_ns;
    uint64_t waits = false;
    Error ignored;

    if (age_ns < START_UP_NS)
        call_see_wait(visit->worker, NULL, NO_ATTACHMENT, &waits, NULL, &ignored);
    return age_ns >= START_UP_NS || waits ? now : now + (START_UP_NS - age_ns);
}

static ProgramMark mark_of(const Visit *visit) {
    const Mapping *vdso = ARRAY_FIND(mapping, &visit->mapped, mapping_is_vdso(mapping));
    struct statx program = {0};

    statx(visit->tracee->target.proc_fd, "exe", AT_STATX_DONT_SYNC, STATX_INO, &program);
    return (ProgramMark){program.stx_ino, vdso ? vdso->start : 0};
}

/* For an exec that the loop has yet to hear of. A process without a main thread shows no mark. */
static bool has_execed(Placement *placement, const Visit *visit) {
    ProgramMark mark = mark_of(visit);

    if (!placement->mark.inode)
        placement->mark = mark;
    return mark.inode && (mark.inode != placement->mark.inode ||
                          mark.vdso_address != placement->mark.vdso_address);
}

static bool is_mapped(const Placer *placer, const SearchedFile *file) {
    return ARRAY_FIND(mapping, &placer->visit->mapped, searched(placer, mapping) == file);
}

/* A library that is unloaded keeps its uprobes, for when it is back, unless it has been deleted. */
static int take_stock(const Placer *placer, Error *error) {
    Placement *placement = placer->placement;

    ARRAY_FOREACH(file, &placement->files) {
        if (file->file && probe_file_is_deleted(file->file) && !is_mapped(placer, file))
            return error_set(error, -EIDRM, "a probed file has been unloaded and deleted");
        ARRAY_FOREACH(site, &file->sites)
            placement->found |= site->role == PROBE_ENTRY;
    }
    return 0;
}

int placement_update(Placement *placement, const TriggerSpec *spec, Visit *visit, bool must_exist,
                     Error *error) {
    Placer placer = {placement, spec, visit};

    if (has_execed(placement, visit))
        return error_set(error, -EINTR, "the process has begun another program");

    placement->starting_until_ns = placement->starting_until_ns ?: guess_end_of_start_up(visit);
    int r = probe_set_open(placement->probes, error);
    probe_set_prune(placement->probes, &visit->mapped);
    ARRAY_FOREACH(mapping, &visit->mapped) {
        placement->has_library |= is_candidate(spec, mapping);
        if (r >= 0 && identity_of(&placer, mapping) && !searched(&placer, mapping))
            r = search_file(&placer, mapping, error);
    }
    if (r >= 0)
        r = take_stock(&placer, error);
    if (r >= 0 && !placement->found)
        return must_exist && placement->has_library ? refuse_unknown(&placer, error) : 0;

    /* The kernel gives uprobes to whichever process the thread that they were opened on is in. */
    if (r >= 0 && target_has_lost_main_thread(&visit->tracee->target))
        return error_set(error, -EOPNOTSUPP,
                         "probes need the process's main thread, which has exited");
    return r < 0 ? r : place_all(&placer, error);
}

static int check_return_site(const Placer *placer, const Mapping *mapping, SearchedFile *file,
                             ProbeSite *site, Error *error) {
    ProbeSet *probes = placer->placement->probes;

    if (ARRAY_FIND(offset, &file->checked_returns, *offset == site->offset))
        return 0;

    int r = file->file
                ? 0
                : probe_set_open_file(probes, placer->visit->worker, mapping, &file->file, error);
    if (r >= 0)
        r = probe_set_check_sites(probes, file->file, &(ProbeSites){site, 1}, error);
    if (r >= 0 && ARRAY_PUSH(&file->checked_returns, site->offset) < 0)
        return error_oom(error);
    return r;
}

/* This address came from the target's stack, so it is checked like any other. */
static int place_return_site(const Placer *placer, const ReturnSite *site, Error *error) {
    const Mapping *mapping = mapping_at(placer, site->address);
    if (!mapping)
        return error_set(error, -EFAULT, "its caller's code is gone");

    SearchedFile *file = searched(placer, mapping);
    ProbeRequest request = {
        .site = {mapping->offset + (site->address - mapping->start), PROBE_RETURN, site->go},
        .address = site->address,
        .caution = caution_for(placer, mapping),
    };
    int r = file ? check_return_site(placer, mapping, file, &request.site, error) : 0;
    if (r < 0)
        return r;

    request.file = file ? file->file : NULL;
    return probe_set_place(placer->placement->probes, placer->visit->worker, &request, error);
}

int placement_add_return_sites(Placement *placement, ReturnSites *sites, Visit *visit,
                               Error *error) {
    const Placer placer = {placement, .visit = visit};
    int result = 0;

    ARRAY_FOREACH(site, sites) {
        Error cause;
        int r = place_return_site(&placer, site, &cause);

        if (r >= 0)
            site->probed_ns = MIN(site->probed_ns, clock_ns(RECORDING_CLOCK));
        else if (r != -EFAULT)
            result = error_set(error, r, "%s", cause.text);
    }
    return result;
}

void placement_clear(Placement *placement) {
    ARRAY_FOREACH(file, &placement->files) {
        array_clear(&file->sites);
        array_clear(&file->checked_returns);
    }
    array_clear(&placement->files);
    free(placement->caveat);
}

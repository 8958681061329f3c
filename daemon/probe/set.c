/* Choosing and placing a set's probes, and telling what their hits stand for. */
#include "daemon/probe/set.h"

#include "common/lock.h"

enum { MAX_PROBES = 256, INT3 = 0xcc, PAGE_BYTES = 4096 };

static const char starting[] = "the process is starting, and may yet copy its code";
static const char writable[] = "the process has mapped the code as writable or shared";
static const char hardware_only[] = "--hardware-probes is given";

int probes_check_host(Error *detail) {
    _cleanup_(hit_ring_freep) HitRing *ring = NULL;

    int r = uprobe_check_host(detail);
    if (r >= 0)
        r = hit_ring_new(&ring, detail);
    return r < 0 ? r : error_set(detail, 0, "--on-call and --on-slow can place their probes");
}

int probe_set_open(ProbeSet *set, Error *error) {
    enum { OWN_FILES = HIT_RING_FILES + 2 }; /* The target has two. */

    if (set->ring)
        return 0;

    int r = charge_add(&set->memory, HIT_RING_BYTES, error);
    if (r >= 0)
        r = charge_add(&set->descriptors, OWN_FILES, error);
    if (r >= 0)
        r = hit_ring_new(&set->ring, error);
    if (r < 0) {
        charge_release(&set->memory);
        charge_release(&set->descriptors);
    }
    return r;
}

static Probe *find_probe(const ProbeSet *set, uint64_t address, ProbeRole role) {
    return ARRAY_FIND(probe, &set->probes,
                      probe->site_address == address && probe->site.role == role &&
                          probe->until_ns == UINT64_MAX);
}

bool probe_set_has(const ProbeSet *set, uint64_t address, ProbeRole role) {
    return find_probe(set, address, role);
}

/* Before the kernel's probe is placed, so that its first hit is understood. */
static int add_probe(ProbeSet *set, Probe probe, Error *error) {
    LOCK_SCOPE(&set->lock);

    if (set->probes.count == MAX_PROBES)
        return error_set(error, -EINVAL, "it would take over %d probes", MAX_PROBES);
    if (probe.site.go)
        hit_ring_read_goroutines(set->ring);
    return ARRAY_PUSH(&set->probes, probe) < 0 ? error_oom(error) : 0;
}

static void drop_probe(ProbeSet *set, size_t index) {
    descriptors_close(set, &set->probes.items[index].breakpoints);
    LOCK_SCOPE(&set->lock);
    ARRAY_REMOVE(&set->probes, index, 1);
}

static Probe probe_for(const ProbeRequest *request) {
    return (Probe){request->site,    request->file,   request->address,
                   request->address, PROBE_ARGUMENTS, .until_ns = UINT64_MAX};
}

static int place_breakpoint(ProbeSet *set, const ProbeRequest *request, const char *why,
                            Error *error) {
    Probe probe = probe_for(request);
    Descriptors fds = {0};

    probe.why_hardware = why;
    int r = add_probe(set, probe, error);
    if (r < 0)
        return r;

    r = breakpoints_open(set, request->address, &fds, error);
    LOCK_SCOPE(&set->lock);
    set->probes.items[set->probes.count - 1].breakpoints = fds;
    set->probes.count -= r < 0;
    return r;
}

static bool has_uprobe(const ProbeSet *set, const ProbeFile *file, uint64_t offset) {
    return ARRAY_FIND(uprobe, &set->uprobes, uprobe->file == file && uprobe->offset == offset);
}

static int add_uprobe(ProbeSet *set, const ProbeFile *file, uint64_t offset, Error *error) {
    _cleanup_free_ char *path = strdup(file->path);

    if (has_uprobe(set, file, offset))
        return 0;
    if (!path || ARRAY_RESERVE(&set->uprobes, 1) < 0 || ARRAY_RESERVE(&set->new_uprobes, 1) < 0)
        return error_oom(error);

    uint64_t from_ns = clock_ns(RECORDING_CLOCK);
    int fd = uprobe_open(set, file, offset, error);
    if (fd < 0)
        return fd;

    set->uprobes.items[set->uprobes.count++] = (Uprobe){file, offset, fd};
    return ARRAY_PUSH(&set->new_uprobes, (ManifestProbe){TAKE_PTR(path), offset, from_ns});
}

static void hand_over_from_breakpoint(ProbeSet *set, Probe *breakpoint, Probe *uprobe) {
    pthread_mutex_lock(&set->lock);
    breakpoint->until_ns = uprobe->from_ns = clock_ns(RECORDING_CLOCK);
    Descriptors fds = TAKE_STRUCT(breakpoint->breakpoints);
    pthread_mutex_unlock(&set->lock);
    descriptors_close(set, &fds);
}

static uint64_t safe_address(const ProbeRequest *request, const SiteVerdict *verdict) {
    return request->address + (verdict->safe_offset - request->site.offset);
}

static int place_uprobe(ProbeSet *set, const ProbeRequest *request, const SiteVerdict *verdict,
                        Error *error) {
    bool replaces = find_probe(set, request->address, request->site.role);
    Probe probe = probe_for(request);

    probe.address = safe_address(request, verdict);
    probe.arguments = MIN(verdict->arguments, PROBE_ARGUMENTS);
    probe.from_ns = replaces ? UINT64_MAX : 0;
    int r = add_probe(set, probe, error);
    if (r < 0)
        return r;

    r = add_uprobe(set, request->file, verdict->safe_offset, error);
    if (r < 0)
        drop_probe(set, set->probes.count - 1);
    else if (replaces)
        hand_over_from_breakpoint(set, find_probe(set, request->address, request->site.role),
                                  &set->probes.items[set->probes.count - 1]);
    return r;
}

/*
 * Whether the process has the file's code there, but for int3s and patch sites. Returns 1 if the
 * instruction itself has one. Where the owner may not read the memory, the file's identity has to
 * do.
 */
static int compare_code(Worker *worker, uint64_t address, const SiteVerdict *verdict,
                        Error *error) {
    uint8_t memory[sizeof(verdict->code)], file[sizeof(memory)];
    uint64_t word;

    int r = call_read_word(worker, &address, NO_ATTACHMENT, &word, NULL, error);
    if (r < 0)
        return r == -EACCES ? 0 : r;

    memcpy(memory, &word, sizeof(word));
    memcpy(file, &verdict->code, sizeof(file));
    for (size_t i = 0; i < MIN(sizeof(file), PAGE_BYTES - address % PAGE_BYTES); i++)
        if (memory[i] != file[i] && memory[i] != INT3 && !(verdict->changing >> i & 1))
            return error_set(error, -ESTALE, "the process's code there is not that of its file");
    return memory[0] == INT3;
}

static int lacks_breakpoint(const char *why, Error *error) {
    return error_set(error, why == starting ? -EAGAIN : -ENOSPC,
                     "%s, and no hardware breakpoint is free", why);
}

int probe_set_lacks_breakpoint(Caution caution, Error *error) {
    return lacks_breakpoint(caution == CAUTION_STARTING   ? starting
                            : caution == CAUTION_WRITABLE ? writable
                            : caution == CAUTION_NONE     ? "the code can have no uprobe"
                                                          : hardware_only,
                            error);
}

static const char *why_no_uprobe(const ProbeRequest *request, const SiteVerdict *verdict) {
    if (request->caution == CAUTION_HARDWARE_ONLY)
        return hardware_only;
    if (request->caution == CAUTION_WRITABLE)
        return writable;
    if (!request->file)
        return "the code is in anonymous memory";
    if (request->file->refusal)
        return request->file->refusal;
    if (!verdict)
        return "no instruction there is known to be safe for a uprobe";
    return request->caution == CAUTION_STARTING ? starting : NULL;
}

int probe_set_place(ProbeSet *set, Worker *worker, const ProbeRequest *request, Error *error) {
    const SiteVerdict *verdict =
        request->file ? probe_file_verdict(request->file, &request->site) : NULL;
    const char *why = why_no_uprobe(request, verdict);
    Probe *existing = find_probe(set, request->address, request->site.role);

    pthread_mutex_lock(&set->lock);
    if (existing && existing->why_hardware && why)
        existing->why_hardware = why;
    pthread_mutex_unlock(&set->lock);
    if (existing && (why || !existing->why_hardware))
        return 0;

    int r = verdict ? compare_code(worker, safe_address(request, verdict), verdict, error) : 0;
    if (r < 0)
        return r;

    /* When the debugger takes its int3 away, ours would go with it. */
    if (r > 0 && !why && !has_uprobe(set, request->file, verdict->safe_offset) &&
        target_is_traced(&set->target))
        why = "a debugger has a breakpoint there";
    if (why && existing)
        return 0;

    /* The few breakpoints are kept for the function itself. */
    if (why)
        r = request->site.role >= PROBE_LANDING ? -ENOSPC
                                                : place_breakpoint(set, request, why, error);

    /* It is the program's own code that huge-page loaders copy once the program runs. */
    if (!why || (r == -ENOSPC && why == starting && !request->file->is_program))
        return place_uprobe(set, request, verdict, error);
    return r == -ENOSPC ? lacks_breakpoint(why, error) : r;
}

static bool is_still_mapped(const Probe *probe, const Mappings *mappings) {
    ARRAY_FOREACH(mapping, mappings) {
        if (probe->site_address < mapping->start || probe->site_address >= mapping->end)
            continue;
        if (mapping_is_generated(mapping))
            return probe->why_hardware;
        return probe->file && mapping->device == probe->file->device &&
               mapping->inode == probe->file->inode &&
               probe->site_address - mapping->start + mapping->offset == probe->site.offset;
    }
    return false;
}

void probe_set_prune(ProbeSet *set, const Mappings *mappings) {
    for (size_t i = set->probes.count; i-- > 0;)
        if (!is_still_mapped(&set->probes.items[i], mappings))
            drop_probe(set, i);
}

const char *probe_set_why_hardware(const ProbeSet *set) {
    ARRAY_FOREACH(probe, &set->probes)
        if (probe->breakpoints.count > 0)
            return probe->why_hardware;
    return NULL;
}

void probe_set_take_uprobes(ProbeSet *set, ManifestProbes *probes) {
    if (ARRAY_RESERVE(probes, set->new_uprobes.count) < 0)
        return;
    ARRAY_FOREACH(probe, &set->new_uprobes)
        probes->items[probes->count++] = *probe;
    set->new_uprobes.count = 0;
}

HitRing *probe_set_ring(const ProbeSet *set) {
    return set->ring;
}

static ProbeHit interpret(const RawHit *raw, const Probe *probe) {
    static const uint8_t conventions[][PROBE_ARGUMENTS] = {
        {HIT_DI, HIT_SI, HIT_DX, HIT_CX, HIT_R8, HIT_R9},
        {HIT_AX, HIT_BX, HIT_CX, HIT_DI, HIT_SI, HIT_R8},
    };
    bool go = probe->site.go;
    ProbeHit hit = {
        .time_ns = raw->time_ns,
        .tid = raw->tid,
        .role = probe->site.role,
        .piece = probe->site.piece,
        .size = probe->site.size,
        .ip = probe->site_address,
        .sp = raw->sp,
        .stack_top = raw->stack_top,
        .goroutine = go ? raw->goroutine : 0,
        .stack_base = go ? raw->stack_base : 0,
        .argument_count = probe->site.piece ? 0 : probe->arguments,
    };

    for (size_t i = 0; i < PROBE_ARGUMENTS; i++)
        hit.arguments[i] = raw->registers[conventions[go][i]];
    return hit;
}

typedef struct Drain {
    ProbeSet *set;
    HitHandler *handle;
    void *context;
} Drain;

/* One instruction can have several roles. */
static void on_raw_hit(void *context, const RawHit *raw) {
    const Drain *drain = context;
    ProbeSet *set = drain->set;
    ProbeHit hits[PROBE_ROLES];
    unsigned roles = 0;

    if (raw->hardware && raw->pid != set->target.pid)
        return;

    pthread_mutex_lock(&set->lock);
    ARRAY_FOREACH(probe, &set->probes)
        if (probe->address == raw->ip && !probe->why_hardware == !raw->hardware &&
            raw->time_ns >= probe->from_ns && raw->time_ns < probe->until_ns) {
            hits[probe->site.role] = interpret(raw, probe);
            roles |= 1U << probe->site.role;
        }
    pthread_mutex_unlock(&set->lock);

    for (ProbeRole role = 0; role < PROBE_ROLES; role++)
        if (roles & 1U << role)
            drain->handle(drain->context, &hits[role]);
}

size_t probe_set_drain(ProbeSet *set, HitHandler *handle, void *context) {
    return hit_ring_drain(set->ring, on_raw_hit, &(Drain){set, handle, context});
}

#include "daemon/trigger/placement.h"

#include "common/text.h"

typedef struct Placer {
    Placement *placement;
    const TriggerSpec *spec;
    const Inspection *inspection;
    Worker *parser;
} Placer;

static void placer_clear(Placer *placer) {
    worker_free(placer->parser);
}

static Image *image_of(const Inspection *inspection, const Mapping *mapping) {
    const MappedFile *file =
        mapping->inode ? code_map_newest_file(&inspection->session->code, mapping) : NULL;

    return file ? file->image : NULL;
}

static SearchedFile *searched(const Placement *placement, const Image *image) {
    ARRAY_FOREACH(file, &placement->files)
        if (file->image == image)
            return file;
    return NULL;
}

static bool is_candidate(const TriggerSpec *spec, const Mapping *mapping) {
    return !*spec->library || mapping_is_named(mapping, spec->library);
}

/* Returns a descriptor of the store's copy, for the parser. */
static int open_to_parse(Placer *placer, Image *image, Error *error) {
    const Session *session = placer->inspection->session;

    int r = placer->parser
                ? 0
                : worker_start(session->sessions->spawner, session->account,
                               credentials_for_parsing(&session->owner), &placer->parser, error);
    return r < 0 ? r : image_open(image, placer->inspection->worker, error);
}

static int search_file(Placer *placer, const Mapping *mapping, Image *image, Error *error) {
    const TriggerSpec *spec = placer->spec;
    _cleanup_(array_clear) ProbeSites sites = {0};
    bool slow = spec->threshold_ns > 0, candidate = is_candidate(spec, mapping);

    if (!candidate && !slow)
        return 0;

    _cleanup_close_ int fd = open_to_parse(placer, image, error);
    if (fd < 0)
        return fd == -ESTALE ? 0 : fd;

    /* No symbol has an empty name, which leaves the ways out of a call that the file offers. */
    int r = worker_find_probes(placer->parser, fd, candidate ? spec->function : "", slow, &sites,
                               error);
    if (r < 0)
        return r;

    ARRAY_FOREACH(site, &sites) {
        placer->placement->found |= site->role == PROBE_ENTRY;
        placer->placement->may_leave |= site->may_leave;
    }
    if (ARRAY_PUSH(&placer->placement->files, (SearchedFile){image, TAKE_STRUCT(sites)}) < 0)
        return error_oom(error);
    return 0;
}

static int place(Placement *placement, const Inspection *inspection, const Mapping *mapping,
                 const ProbeSite *site, Error *error) {
    ManifestProbe probe = {.offset = site->offset};
    _cleanup_close_ int fd = -1;

    int r = worker_open_for_probes(inspection->worker, mapping, &fd, error);
    if (r >= 0)
        r = channel_add_probe(placement->channel, &inspection->session->target, fd, site, error);
    if (r < 0)
        return r;

    probe.from_ns = clock_ns(RECORDING_CLOCK);
    if (ARRAY_RESERVE(&placement->probes, 1) >= 0 && text_assign(&probe.path, mapping->path) >= 0)
        placement->probes.items[placement->probes.count++] = probe;
    return 0;
}

/* A call can be seen to end without a landing's probe, if later and less surely. */
static int place_waiting(const Placer *placer, bool entries, Error *error) {
    ARRAY_FOREACH(mapping, &placer->inspection->scanned) {
        SearchedFile *file = searched(placer->placement, image_of(placer->inspection, mapping));

        for (size_t i = 0; file && i < file->waiting.count;) {
            ProbeSite site = file->waiting.items[i];
            if ((site.role == PROBE_ENTRY) != entries) {
                i++;
                continue;
            }

            ARRAY_REMOVE(&file->waiting, i, 1);
            int r = place(placer->placement, placer->inspection, mapping, &site, error);
            if (r < 0 && site.role <= PROBE_RET)
                return r;
        }
    }
    return 0;
}

static int refuse_unknown(Placer *placer, Error *error) {
    const TriggerSpec *spec = placer->spec;
    NearNames near = {0};
    bool has_candidates = false;

    ARRAY_FOREACH(mapping, &placer->inspection->scanned) {
        Image *image = image_of(placer->inspection, mapping);
        if (!image || !is_candidate(spec, mapping))
            continue;

        _cleanup_close_ int fd = open_to_parse(placer, image, error);
        if (fd >= 0)
            worker_find_near_names(placer->parser, fd, spec->function, &near, error);
        has_candidates = true;
    }
    if (*spec->library && !has_candidates)
        return 0;

    error_format(error, 0, "process %d has no such function",
                 placer->inspection->session->target.pid);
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

int placement_update(Placement *placement, const TriggerSpec *spec, const Inspection *inspection,
                     bool must_exist, Error *error) {
    _cleanup_(placer_clear) Placer placer = {placement, spec, inspection};

    int r = placement->channel
                ? 0
                : channel_new(inspection->session->account, &placement->channel, error);
    ARRAY_FOREACH(mapping, &inspection->scanned) {
        Image *image = image_of(inspection, mapping);

        if (r >= 0 && image && !searched(placement, image))
            r = search_file(&placer, mapping, image, error);
    }
    if (r < 0)
        return r;
    if (!placement->found)
        return must_exist ? refuse_unknown(&placer, error) : 0;

    /* Entries last, so that no call is seen to begin whose end could not be. */
    r = place_waiting(&placer, false, error);
    return r < 0 ? r : place_waiting(&placer, true, error);
}

/* The address is the process's word, and a probe inside an instruction would change the code. */
static int place_return_site(Placer *placer, const Mapping *mapping, const ReturnSite *site) {
    ProbeSite probe = {mapping->offset + (site->address - mapping->start), PROBE_RETURN, site->go};
    Image *image = image_of(placer->inspection, mapping);
    SearchedFile *file = searched(placer->placement, image);
    Error ignored;

    if (!file)
        return -ENOENT;
    ARRAY_FOREACH(offset, &file->return_sites)
        if (*offset == probe.offset)
            return 0; /* From before an exec. */

    _cleanup_close_ int fd = open_to_parse(placer, image, &ignored);
    int r = fd < 0 ? fd : worker_check_return_site(placer->parser, fd, probe.offset, &ignored);
    if (r >= 0)
        r = place(placer->placement, placer->inspection, mapping, &probe, &ignored);
    if (r >= 0)
        (void)ARRAY_PUSH(&file->return_sites, probe.offset);
    return r;
}

void placement_add_return_sites(Placement *placement, ReturnSites *sites,
                                const Inspection *inspection) {
    _cleanup_(placer_clear) Placer placer = {placement, .inspection = inspection};

    ARRAY_FOREACH(site, sites)
        ARRAY_FOREACH(mapping, &inspection->scanned)
            if (site->address >= mapping->start && site->address < mapping->end &&
                place_return_site(&placer, mapping, site) >= 0)
                site->probed_ns = clock_ns(RECORDING_CLOCK);
}

void placement_clear(Placement *placement) {
    channel_free(TAKE_PTR(placement->channel));
    ARRAY_FOREACH(file, &placement->files) {
        array_clear(&file->waiting);
        array_clear(&file->return_sites);
    }
    array_clear(&placement->files);
    manifest_probes_clear(&placement->probes);
}

void manifest_probes_clear(ManifestProbes *probes) {
    ARRAY_FOREACH(probe, probes)
        free(probe->path);
    array_clear(probes);
}

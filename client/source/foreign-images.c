#include "client/source/foreign-images.h"

#include <search.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "client/source/perf-layout.h"
#include "common/io.h"
#include "common/symbols/build-id.h"
#include "common/symbols/elf-symbols.h"
#include "common/text.h"

#define VDSO "[vdso]"

typedef struct Known {
    const char *path;
    BuildId build_id;
    Image *image;
    const char *missing;
} Known;

/* perf cuts longer ones, and older versions fill shorter ones up with zeros. */
static BuildId build_id_of(Bytes bytes) {
    return build_id_format((Bytes){bytes.data, MIN(bytes.size, (size_t)BUILD_ID_BYTES)});
}

static bool has_build_id(int fd, const BuildId *wanted) {
    _cleanup_(elf_endp) Elf *elf = NULL;
    Error ignored;

    if (elf_open_x86_64(fd, &elf, &ignored) < 0)
        return false;

    BuildId found = build_id_of(build_id_read(elf));
    const char *rest = skip_prefix(wanted->text, found.text);
    return *found.text && rest && rest[strspn(rest, "0")] == '\0';
}

static int adopt(Trace *trace, Known *known, int fd, const char *file, Error *why) {
    _cleanup_(image_freep) Image *image = NULL;

    if (*known->build_id.text && !has_build_id(fd, &known->build_id))
        return error_set(why, -ESTALE, "%s is not the build that was traced (build-id %s)", file,
                         known->build_id.text);

    int r = image_new(fd, file, &image);
    if (r < 0)
        return error_set_errno(why, r, "cannot map %s", file);
    if (ARRAY_PUSH(&trace->images, image) < 0)
        return error_oom(why);

    known->image = TAKE_PTR(image);
    return 0;
}

static int try_file(Trace *trace, Known *known, const char *file, Error *why) {
    _cleanup_close_ int fd = open_regular_at(AT_FDCWD, file);

    if (fd == -EBADFD || fd == -EISDIR)
        return error_set(why, fd, "%s is not a regular file", file);
    if (fd == -ENOENT)
        return trace->options.symfs ? error_set(why, fd, "there is no %s", file)
                                    : error_set(why, fd, "there is no such file here; see --symfs");
    if (fd < 0)
        return error_set_errno(why, fd, "cannot read %s", file);
    return adopt(trace, known, fd, file, why);
}

static int try_path(Trace *trace, Known *known, Error *why) {
    _cleanup_free_ char *file = text_format("%s%s%s", trace->options.symfs ?: "",
                                            *known->path == '/' ? "" : "/", known->path);

    return file ? try_file(trace, known, file, why) : error_oom(why);
}

/* An entry of the cache is a directory that holds the file, or in old caches the file itself. */
static void try_cache(Trace *trace, Known *known, const char *parent, const char *name) {
    static const char *const endings[] = {"/elf", "/vdso", ""};
    Error ignored;

    for (size_t i = 0; parent && !known->image && i < ELEMENTSOF(endings); i++) {
        _cleanup_free_ char *file = build_id_path(parent, name, known->build_id, endings[i]);

        if (file)
            try_file(trace, known, file, &ignored);
    }
}

static int try_own_vdso(const ForeignImages *images, Known *known, Error *why) {
    const Elf64_Ehdr *vdso = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR); // NOLINT(*int-to-ptr)

    if (!vdso || !(images->same_kernel || *known->build_id.text))
        return error_set(why, -ESTALE, "it may be another kernel's");

    _cleanup_close_ int fd = memfd_create("vdso", MFD_CLOEXEC);
    int r = fd < 0 ? negative_errno()
                   : write_all(fd, vdso, vdso->e_shoff + vdso->e_shnum * sizeof(Elf64_Shdr));
    if (r < 0)
        return error_set_errno(why, r, "cannot copy this kernel's vDSO");
    return adopt(images->trace, known, fd, "this kernel's vDSO", why);
}

static bool names_a_file(const char *path) {
    return *path == '/' && !skip_prefix(path, "//anon") && !skip_prefix(path, "/memfd:") &&
           !skip_prefix(path, "/anon_hugepage") && !skip_prefix(path, "/dev/zero");
}

static int search(const ForeignImages *images, Known *known) {
    Trace *trace = images->trace;
    bool vdso = streq(known->path, VDSO);
    Error why;

    if (!vdso && !names_a_file(known->path)) {
        known->missing = "it was in memory only";
        return 0;
    }

    int r = vdso && !trace->options.symfs ? -ENOENT : try_path(trace, known, &why);
    if (r < 0 && vdso)
        r = try_own_vdso(images, known, &why);
    if (r == -ENOMEM)
        return r;

    try_cache(trace, known, trace->options.symfs, "/.debug");
    try_cache(trace, known, getenv("PERF_BUILDID_DIR"), "/.");
    try_cache(trace, known, getenv("HOME"), "/.debug");
    if (known->image)
        return 0;

    known->missing = trace_keep_text(trace, why.text);
    if (!known->missing)
        return -ENOMEM;
    return strings_add(&trace->warnings, "no code for %s: %s", known->path, known->missing);
}

static int compare_known(const void *left, const void *right) {
    const Known *a = left, *b = right;

    return strcmp(a->path, b->path) ?: strcmp(a->build_id.text, b->build_id.text);
}

static const Known *look_up(ForeignImages *images, Known key) {
    Known **found = tfind(&key, &images->known, compare_known);
    if (found)
        return *found;

    _cleanup_free_ Known *known = malloc(sizeof(*known));
    key.path = trace_keep_text(images->trace, key.path);
    if (!known || !key.path || search(images, &key) < 0)
        return NULL;

    *known = key;
    return tsearch(known, &images->known, compare_known) ? TAKE_PTR(known) : NULL;
}

int foreign_images_resolve(ForeignImages *images, Region *region, Bytes build_id) {
    const Known *known = look_up(images, (Known){region->path, build_id_of(build_id)});
    if (!known)
        return -ENOMEM;

    region->path = known->path;
    region->image = known->image;
    region->missing = known->missing;
    region->unverified = build_id.size == 0;
    return 0;
}

void foreign_images_clear(ForeignImages *images) {
    tdestroy(TAKE_PTR(images->known), free);
}

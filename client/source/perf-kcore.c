#include "client/source/perf-kcore.h"

#include "client/source/mapped-file.h"
#include "common/io.h"
#include "common/symbols/elf-symbols.h"
#include "common/text.h"

#define KCORE_DIRECTORY "kcore_dir"
#define KCORE_FILE KCORE_DIRECTORY "/kcore"
#define KALLSYMS_FILE KCORE_DIRECTORY "/kallsyms"

static int read_names(Trace *trace, int dir_fd, Error *error) {
    Bytes text;

    int r = mapped_file_open(trace, dir_fd, KALLSYMS_FILE, &text, error);
    if (r < 0)
        return r;

    r = kallsyms_parse(text, &trace->kallsyms);
    if (r == -ENODATA)
        return error_set(error, r, KALLSYMS_FILE " gives no function an address");
    return r < 0 ? error_oom(error) : 0;
}

/* libipt opens the file by a name, which must hold whatever the working directory is. */
static int open_image(Trace *trace, int fd, Image **ret, Error *error) {
    _cleanup_(image_freep) Image *image = NULL;
    _cleanup_free_ char *link = text_format("/proc/self/fd/%d", fd);
    _cleanup_free_ char *file = link ? realpath(link, NULL) : NULL;

    int r = file ? image_new(fd, file, &image) : negative_errno();
    if (r < 0)
        return error_set_errno(error, r, "cannot map " KCORE_FILE);
    if (ARRAY_PUSH(&trace->images, image) < 0)
        return error_oom(error);

    *ret = TAKE_PTR(image);
    return 0;
}

static int add_segments(Elf *elf, Region model, Regions *regions, Error *error) {
    size_t before = regions->count;
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        model.start = segment.p_vaddr;
        model.end = segment.p_vaddr + segment.p_filesz;
        model.offset = segment.p_offset;
        if (segment.p_type == PT_LOAD && address_is_kernel(model.start) &&
            model.start < model.end && ARRAY_PUSH(regions, model) < 0)
            return error_oom(error);
    }
    return regions->count > before ? 0 : error_set(error, -ENODATA, KCORE_FILE " holds no code");
}

static int read_code(Trace *trace, int dir_fd, Region model, Regions *regions, Error *error) {
    _cleanup_close_ int path_fd = openat(dir_fd, KCORE_FILE, O_PATH | O_CLOEXEC);
    _cleanup_close_ int fd = path_fd < 0 ? negative_errno() : reopen_regular(path_fd);
    _cleanup_(elf_endp) Elf *elf = NULL;

    if (fd < 0)
        return error_set_errno(error, fd, "cannot read " KCORE_FILE);

    int r = elf_open_x86_64(fd, &elf, error);
    if (r < 0)
        return error_set(error, r, KCORE_FILE " is %s", error->text);

    r = read_names(trace, dir_fd, error);
    if (r >= 0)
        r = open_image(trace, fd, &model.image, error);
    model.kallsyms = trace->kallsyms;
    model.missing = NULL;
    return r < 0 ? r : add_segments(elf, model, regions, error);
}

int perf_kcore_read(Trace *trace, int dir_fd, Regions *regions) {
    Region whole = {
        .start = UINT64_C(1) << 63,
        .end = UINT64_MAX,
        .path = KERNEL_IMAGE,
        .missing = "perf did not save it",
        .symbol = symbol_pool_add(trace->symbols, SYMBOL_FUNCTION, KERNEL_IMAGE, KERNEL_IMAGE),
    };
    Error why;

    if (!whole.symbol || ARRAY_PUSH(regions, whole) < 0)
        return -ENOMEM;

    int r = dir_fd >= 0 && faccessat(dir_fd, KCORE_DIRECTORY, F_OK, 0) == 0
                ? read_code(trace, dir_fd, whole, regions, &why)
                : error_set(&why, -ENOENT, "`perf record --kcore` would have saved it");
    if (r >= 0 || r == -ENOMEM)
        return r;

    trace->kernel_lacks_code = true;
    return strings_add(
        &trace->warnings,
        "no code for the kernel, which shows only as system calls and interrupts: %s", why.text);
}

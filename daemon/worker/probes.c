/* A worker's part in function triggers: finding where to probe. */
#include <elfutils/libdwelf.h>

#include "common/io.h"
#include "common/text.h"
#include "daemon/worker/function-exits.h"
#include "daemon/worker/function-names.h"
#include "daemon/worker/operations.h"

#define DEBUG_DIRECTORY "/usr/lib/debug/.build-id/"

/* A binary, and the debug file that may hold the symbols that were stripped from it. */
typedef struct Binary {
    Elf *elf, *debug;
    int debug_fd;
} Binary;

static void binary_close(Binary *binary) {
    elf_end(binary->elf);
    elf_end(binary->debug);
    closep(&binary->debug_fd);
}

static void open_debug_file(Binary *binary) {
    char path[sizeof(DEBUG_DIRECTORY "/.debug") + 128] = DEBUG_DIRECTORY,
                                                  *end = path + strlen(path);
    const uint8_t *id;
    Error ignored;

    ssize_t size = dwelf_elf_gnu_build_id(binary->elf, (const void **)&id);
    if (size < 2 || size > 64)
        return;
    for (ssize_t i = 0; i < size; i++)
        end += sprintf(end, i == 1 ? "/%02x" : "%02x", id[i]);
    memcpy(end, ".debug", sizeof(".debug"));

    binary->debug_fd = open(path, O_RDONLY | O_CLOEXEC);
    if (binary->debug_fd >= 0)
        elf_open_x86_64(binary->debug_fd, &binary->debug, &ignored);
}

static int binary_open(int fd, Binary *binary, Error *error) {
    int r = elf_open_x86_64(fd, &binary->elf, error);

    if (r >= 0)
        open_debug_file(binary);
    return r;
}

static int binary_visit(const Binary *binary, ElfFunctionVisitor *visit, void *context) {
    int r = elf_visit_functions(binary->elf, visit, context);

    return r < 0 || !binary->debug ? r : elf_visit_functions(binary->debug, visit, context);
}

typedef struct Search {
    const char *name;
    ARRAY(FunctionCode) found;
    ARRAY(ElfFunction) cold_pieces;
    ARRAY(ElfFunction) unwinders;
    ElfFunction panic, thread_exit;
    bool is_ifunc;
    NearNames near;
} Search;

static void search_clear(Search *search) {
    array_clear(&search->found);
    array_clear(&search->cold_pieces);
    array_clear(&search->unwinders);
}

static int sort_out(const ElfFunction *function, void *context) {
    static const char *const unwinders[] = {
        "longjmp",
        "__longjmp_chk",
        "_Unwind_RaiseException",
        "_Unwind_Resume",
        "_Unwind_Resume_or_Rethrow",
        "_Unwind_ForcedUnwind",
        NULL,
    };
    Search *search = context;

    if (streq(function->name, "runtime.gopanic"))
        search->panic = *function;
    if (streq(function->name, "pthread_exit"))
        search->thread_exit = *function;
    if ((text_lookup(unwinders, function->name) >= 0 &&
         ARRAY_PUSH(&search->unwinders, *function) < 0) ||
        (strstr(function->name, ".cold") && ARRAY_PUSH(&search->cold_pieces, *function) < 0))
        return -ENOMEM;
    if (!function_is_named(function->name, search->name))
        return 0;

    search->is_ifunc |= function->indirect;
    return function->indirect ? 0 : ARRAY_PUSH(&search->found, (FunctionCode){*function});
}

static int add_function(Elf *elf, const Search *search, FunctionCode code, bool exits,
                        ProbeSites *sites) {
    size_t entry = sites->count;

    ARRAY_FOREACH(piece, &search->cold_pieces)
        if (skip_prefix(skip_prefix(piece->name, code.hot.name) ?: "", ".cold"))
            code.cold = *piece;

    int r = sites_add(sites, elf, code.hot.address, PROBE_ENTRY);
    if (r < 0 || !exits || sites->count == entry)
        return r == -ENOENT ? 0 : r;

    /* With no return of its own to probe, even an empty function is left to its callers' probes. */
    r = exits_add_returns(elf, &code, sites);
    sites->items[entry].may_leave = r > 0 || sites->count == entry + 1;
    return r;
}

static int add_sites(Elf *elf, const Search *search, bool exits, ProbeSites *sites) {
    int r = 0;

    ARRAY_FOREACH(code, &search->found)
        if (r >= 0)
            r = add_function(elf, search, *code, exits, sites);
    ARRAY_FOREACH(unwinder, &search->unwinders)
        if (r >= 0 && exits)
            r = exits_add_landings(elf, unwinder, sites);
    if (r >= 0 && exits && search->panic.name)
        r = sites_add(sites, elf, search->panic.address, PROBE_PANIC);

    /* In a Go program, only the C functions have no package. */
    bool go = search->panic.name && search->found.count > 0 &&
              strchr(search->found.items[0].hot.name, '.');
    ARRAY_FOREACH(site, sites)
        site->go = go || site->role == PROBE_PANIC;
    if (r >= 0 && exits && search->thread_exit.name)
        r = sites_add(sites, elf, search->thread_exit.address, PROBE_PANIC);
    return r;
}

int serve_find_probes(_unused_ Subject *subject, Message *request, Message *reply, Error *error) {
    _cleanup_(binary_close) Binary binary = {.debug_fd = -1};
    _cleanup_(search_clear) Search search = {request->text};
    _cleanup_(array_clear) ProbeSites sites = {0};

    if (binary_open(request->fd, &binary, error) < 0)
        return 0;
    if (binary_visit(&binary, sort_out, &search) < 0)
        return error_oom(error);
    if (search.is_ifunc && search.found.count == 0)
        return error_set(
            error, -EINVAL,
            "it is an ifunc, which only picks an implementation; name one of its callers");

    int r = add_sites(binary.elf, &search, request->flag, &sites);
    if (r == -E2BIG)
        return error_set(error, -EINVAL,
                         "it would take over %d probes; give its parameters too, or name a caller",
                         MAX_PROBE_SITES);
    if (r < 0 || buffer_append(&reply->payload, sites.items, sites.count * sizeof(ProbeSite)) < 0)
        return error_set_errno(error, r < 0 ? r : -ENOMEM, "cannot read its code");
    return 0;
}

/* Stops the walk at the function that holds `place->address`, and copies it there. */
static int stop_at_holder(const ElfFunction *function, void *context) {
    ElfFunction *place = context;

    if (place->address - function->address >= function->size)
        return 0;
    *place = *function;
    return -EEXIST;
}

/* Some instruction at or before `address`, by the symbols or else the unwind tables; or 0. */
static uint64_t known_instruction_before(const Binary *binary, uint64_t address) {
    ElfFunction place = {.address = address};
    _cleanup_free_ Dwarf_Frame *frame = NULL;
    Dwarf_Addr start = 0;

    if (binary_visit(binary, stop_at_holder, &place) == -EEXIST)
        return place.address;

    Dwarf_CFI *tables = dwarf_getcfi_elf(binary->elf);
    if (tables && dwarf_cfi_addrframe(tables, address, &frame) == 0)
        dwarf_frame_info(frame, &start, NULL, NULL);
    dwarf_cfi_end(tables);
    return start;
}

int serve_check_return_site(_unused_ Subject *subject, Message *request, _unused_ Message *reply,
                            Error *error) {
    _cleanup_(binary_close) Binary binary = {.debug_fd = -1};
    uint64_t address, start = 0;

    if (binary_open(request->fd, &binary, error) >= 0 &&
        elf_offset_to_address(binary.elf, request->offset, &address) >= 0)
        start = known_instruction_before(&binary, address - 1);
    if (!start || !exits_is_return_site(binary.elf, start, address))
        return error_set(error, -EINVAL, "no call returns there");
    return 0;
}

static int offer(const ElfFunction *function, void *context) {
    Search *search = context;

    function_offer_as_near(function->name, search->name, &search->near);
    return 0;
}

int serve_find_near_names(_unused_ Subject *subject, Message *request, Message *reply,
                          Error *error) {
    _cleanup_(binary_close) Binary binary = {.debug_fd = -1};
    Search search = {request->text};

    if (binary_open(request->fd, &binary, error) >= 0)
        binary_visit(&binary, offer, &search);
    return buffer_append(&reply->payload, &search.near, sizeof(search.near)) < 0 ? error_oom(error)
                                                                                 : 0;
}

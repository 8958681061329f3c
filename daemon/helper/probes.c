/* A worker's part in function triggers and --filter: finding functions, and where to probe them. */
#include "common/io.h"
#include "common/text.h"
#include "daemon/helper/function-exits.h"
#include "daemon/helper/operations.h"
#include "daemon/helper/site-check.h"

/* Debug files are also looked for below the process's root, if the worker has been given that. */
static int open_binary(Context *context, const char *path, Binary *ret, Error *error) {
    char root[32];

    if (fcntl(context->in.fd, F_GETFL) & O_PATH) {
        _cleanup_close_ int path_fd = context->in.fd;

        context->in.fd = reopen_regular(path_fd);
    }
    snprintf(root, sizeof(root), "/proc/self/fd/%d", context->root_fd);
    return binary_open(context->in.fd, path, context->root_fd < 0 ? NULL : root, ret, error);
}

/* The functions of a file that have a part in how calls end. */
typedef struct Helpers {
    ARRAY(ElfFunction) cold_pieces;
    ARRAY(ElfFunction) unwinders;
    ElfFunction panic, thread_exit;
} Helpers;

static void helpers_clear(Helpers *helpers) {
    array_clear(&helpers->cold_pieces);
    array_clear(&helpers->unwinders);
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
    Helpers *helpers = context;

    if (streq(function->name, "runtime.gopanic"))
        helpers->panic = *function;
    if (streq(function->name, "pthread_exit"))
        helpers->thread_exit = *function;
    if (text_lookup(unwinders, function->name) >= 0)
        return ARRAY_PUSH(&helpers->unwinders, *function);
    return strstr(function->name, ".cold") ? ARRAY_PUSH(&helpers->cold_pieces, *function) : 0;
}

static int add_function(Elf *elf, const Helpers *helpers, const FoundFunction *function, bool exits,
                        ProbeSites *sites) {
    FunctionCode code = {function->code};
    size_t entry = sites->count;

    ARRAY_FOREACH(piece, &helpers->cold_pieces)
        if (skip_prefix(skip_prefix(piece->name, code.hot.name) ?: "", ".cold"))
            code.cold = *piece;

    int r = sites_add(sites, elf, code.hot.address, PROBE_ENTRY);
    if (r < 0 || sites->count == entry)
        return r == -ENOENT ? 0 : r;

    sites->items[entry].piece = function->match != MATCH_WHOLE;
    sites->items[entry].size = code.hot.size;
    if (!exits)
        return 0;

    r = exits_add_returns(elf, &code, sites);
    sites->items[entry].may_leave = r > 0;
    return r;
}

static bool has_match(const FoundFunctions *found, FunctionMatch match) {
    return ARRAY_FIND(function, found, function->match == match && !function->code.indirect);
}

/* A call of a coroutine is its creation, so its body stands for that only if nothing else does. */
static bool is_probed(const FoundFunctions *found, const FoundFunction *function, bool exits) {
    if (function->match == MATCH_COROUTINE)
        return exits || !has_match(found, MATCH_WHOLE);
    return function->match != MATCH_CLOSURE && !function->code.indirect;
}

static int add_sites(const Binary *binary, const FoundFunctions *found, bool exits,
                     ProbeSites *sites) {
    _cleanup_(helpers_clear) Helpers helpers = {0};
    Elf *elf = binary->elf;

    int r = binary_visit_functions(binary, sort_out, &helpers);
    ARRAY_FOREACH(function, found)
        if (r >= 0 && is_probed(found, function, exits))
            r = add_function(elf, &helpers, function, exits, sites);
    ARRAY_FOREACH(unwinder, &helpers.unwinders)
        if (r >= 0 && exits)
            r = exits_add_landings(elf, unwinder, sites);
    if (r >= 0 && exits && helpers.panic.name)
        r = sites_add(sites, elf, helpers.panic.address, PROBE_PANIC);

    /* In a Go program, only the C functions have no package. */
    bool go = helpers.panic.name && found->count > 0 && found->items[0].match == MATCH_WHOLE &&
              strchr(found->items[0].code.name, '.');
    ARRAY_FOREACH(site, sites)
        site->go = go || site->role == PROBE_PANIC;
    if (r >= 0 && exits && helpers.thread_exit.name)
        r = sites_add(sites, elf, helpers.thread_exit.address, PROBE_PANIC);
    return r;
}

/* What the probes will not see of the calls that the user has in mind, or NULL. */
static const char *find_caveat(const FoundFunctions *found, bool exits) {
    if (has_match(found, MATCH_COROUTINE) && (exits || !has_match(found, MATCH_WHOLE)))
        return "it is an async function or a coroutine, so each run of its body between two "
               "suspensions counts as a call, and the time that it is suspended does not count";
    if (has_match(found, MATCH_CLOSURE) && exits)
        return "if it is an async fn, this times only the making of its future; build it with "
               "debug information, or name its closure as a report does";
    ARRAY_FOREACH(function, found)
        if (function->also_inlined && !has_match(found, MATCH_PART))
            return "the compiler has inlined some of its calls, and those are not seen";
    return NULL;
}

static int refuse_ifunc(const FoundFunctions *found, const char *advice, Error *error) {
    ARRAY_FOREACH(function, found)
        if (function->code.indirect && !has_match(found, MATCH_WHOLE))
            return error_set(error, -EINVAL,
                             "'%s' is an ifunc, which only picks an implementation; %s",
                             function->code.name, advice);
    return 0;
}

static int largest_first(const void *a, const void *b) {
    return COMPARE(((const FoundFunction *)b)->code.size, ((const FoundFunction *)a)->code.size);
}

SERVE(find_probes, FunctionQuery, Error) {
    _cleanup_(binary_close) Binary binary = {0};
    _cleanup_(array_clear) FoundFunctions found = {0};
    _cleanup_(array_clear) ProbeSites sites = {0};
    const char *version = *request->version ? request->version : NULL;

    if (open_binary(context, request->path, &binary, error) < 0)
        return 0;
    if (binary_find(&binary, request->name, version, &found) < 0)
        return error_oom(error);
    if (refuse_ifunc(&found, "name one of its callers", error) < 0)
        return -EINVAL;

    /* Where probes are scarce, the first get them. */
    ARRAY_SORT(&found, largest_first);
    int r = add_sites(&binary, &found, request->exits, &sites);
    if (r == -E2BIG)
        return error_set(error, -EINVAL,
                         "it would take over %d probes; give its parameters too, or name a caller",
                         MAX_PROBE_SITES);
    if (r < 0 ||
        buffer_append(&context->out.bytes, sites.items, sites.count * sizeof(ProbeSite)) < 0)
        return error_set_errno(error, r < 0 ? r : -ENOMEM, "cannot read its code");
    return error_set(reply, 0, "%s", find_caveat(&found, request->exits) ?: "");
}

SERVE(check_sites, Nothing, Nothing) {
    _cleanup_(binary_close) Binary binary = {0};
    const ProbeSite *sites = (const ProbeSite *)context->in.bytes.items;

    int r = open_binary(context, "", &binary, error);
    for (size_t i = 0; r >= 0 && i < context->in.bytes.count / sizeof(*sites); i++) {
        SiteVerdict verdict = site_check(&binary, &sites[i]);

        if (buffer_append(&context->out.bytes, &verdict, sizeof(verdict)) < 0)
            return error_oom(error);
    }
    return r;
}

/* One range must do, so of several pieces it is the largest. */
SERVE(find_function, FunctionQuery, Span) {
    _cleanup_(binary_close) Binary binary = {0};
    _cleanup_(array_clear) FoundFunctions found = {0};
    const ElfFunction *largest = NULL;

    if (open_binary(context, request->path, &binary, error) >= 0 &&
        binary_find(&binary, request->name, NULL, &found) < 0)
        return error_oom(error);
    if (refuse_ifunc(&found, "name its library instead", error) < 0)
        return -EINVAL;

    ARRAY_FOREACH(function, &found)
        if (is_probed(&found, function, true) && (!largest || function->code.size > largest->size))
            largest = &function->code;
    if (!largest || elf_address_to_offset(binary.elf, largest->address, &reply->start) < 0)
        return error_set(error, -ENOENT, "no such function");
    if (largest->size == 0)
        return error_set(error, -EINVAL, "the symbol '%s' has no size; give an address range",
                         request->name);

    reply->size = largest->size;
    return 0;
}

typedef struct NearSearch {
    const char *name;
    NearNames *near;
} NearSearch;

static int offer(const ElfFunction *function, void *context) {
    NearSearch *search = context;

    function_offer_as_near(function->name, search->name, search->near);
    return 0;
}

SERVE(find_near_names, FunctionQuery, NearNames) {
    _cleanup_(binary_close) Binary binary = {0};
    NearSearch search = {request->name, reply};

    if (open_binary(context, request->path, &binary, error) >= 0)
        binary_visit_functions(&binary, offer, &search);
    return 0;
}

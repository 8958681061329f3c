#include "common/symbols/image.h"

#include <inttypes.h>
#include <limits.h>

#include "common/io.h"
#include "common/lock.h"
#include "common/symbols/debug-file.h"
#include "common/symbols/demangle.h"
#include "common/symbols/elf-symbols.h"
#include "common/symbols/function-table.h"
#include "common/symbols/go-binary.h"
#include "common/symbols/go-inlines.h"
#include "common/symbols/lost-sections.h"
#include "common/symbols/plt.h"
#include "common/symbols/section.h"
#include "common/text.h"

#define PAGE_BYTES (4 * KIB)

/* Every program has a few bytes of startup code without unwind tables, which are worth no note. */
enum { TOLERATED_MISSING_RULES = 2 };

struct Image {
    char *file;
    Bytes bytes;
    uint64_t code_start, code_end; /* In a program, the pages of its largest code segment. */
    pthread_mutex_t lock;          /* Over the rest: libelf fills its caches as it is read. */
    Elf *elf;                      /* NULL unless the file is x86-64 ELF. */
    Buffer restored_bytes;         /* Holds `elf` if the file has no section headers. */
    FunctionTable functions;       /* Empty until a name is needed. */
    Dwarf_CFI *cfi;                /* NULL until a rule is needed. */

    /* The file with the DWARF. Even if that is this one, it has a handle and a lock of its own. */
    DebugInfo *debug_info;
    bool has_own_dwarf;
    char *debug_file; /* Where a separate one was found. */
    Elf *mini_elf;    /* From .gnu_debugdata. */
    Buffer mini_bytes;

    enum { GO_UNSOUGHT, GO_ABSENT, GO_UNREADABLE, GO_FOUND } go_state;
    GoTable go;
    GoInlines go_inlines;

    char *path; /* That of the first lookup of a name. */
    bool has_symbols;
    bool gave_nameless;
    size_t missing_rules;
};

/* libelf maps the file too, and FDREAD only makes it let go of the descriptor. */
static int open_elf(int fd, Elf **ret) {
    Error ignored;

    return elf_open_x86_64(fd, ret, &ignored) >= 0 && elf_cntl(*ret, ELF_C_FDREAD) < 0 ? -EIO : 0;
}

static bool has_dwarf(Elf *elf) {
    return section_exists(elf, ".debug_info") || section_exists(elf, ".zdebug_info");
}

/* Takes `elf` over. */
static int use_dwarf(Image *image, Elf *elf) {
    int r = debug_info_new(elf, &image->debug_info);

    if (r < 0)
        elf_end(elf);
    return r;
}

static void find_program_code(Image *image) {
    GElf_Ehdr header;
    GElf_Phdr segment;

    if (!gelf_getehdr(image->elf, &header) ||
        (header.e_type != ET_EXEC && !(elf_dynamic_value(image->elf, DT_FLAGS_1) & DF_1_PIE)))
        return;

    for (int i = 0; i < INT_MAX && gelf_getphdr(image->elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
            segment.p_filesz > image->code_end - image->code_start) {
            image->code_start = segment.p_offset & -PAGE_BYTES;
            image->code_end = (segment.p_offset + segment.p_filesz + PAGE_BYTES - 1) & -PAGE_BYTES;
        }
}

static int read_headers(Image *image, int fd) {
    Elf *second = NULL;

    if (open_elf(fd, &image->elf) < 0)
        return -EIO;
    if (!image->elf)
        return 0;

    Elf *restored = lost_sections_restore(image->elf, &image->restored_bytes);
    if (restored)
        elf_end(TAKE(image->elf, restored));
    find_program_code(image);
    if (!has_dwarf(image->elf))
        return 0;

    image->has_own_dwarf = true;
    if (open_elf(fd, &second) < 0 || !second) {
        elf_end(second);
        return -EIO;
    }
    return use_dwarf(image, second);
}

int image_new(int fd, const char *file, Image **ret) {
    _cleanup_(image_freep) Image *image = malloc(sizeof(*image));
    if (!image)
        return -ENOMEM;

    *image = (Image){.file = strdup(file), .lock = PTHREAD_MUTEX_INITIALIZER};
    int r = image->file ? map_file(fd, &image->bytes) : -ENOMEM;
    if (r < 0)
        return r;

    r = read_headers(image, fd);
    if (r < 0)
        return r;

    *ret = TAKE_PTR(image);
    return 0;
}

void image_free(Image *image) {
    if (!image)
        return;

    function_table_clear(&image->functions);
    debug_info_free(image->debug_info);
    free(image->debug_file);
    go_inlines_clear(&image->go_inlines);
    elf_end(image->mini_elf);
    array_clear(&image->mini_bytes);
    dwarf_cfi_end(image->cfi);
    elf_end(image->elf);
    array_clear(&image->restored_bytes);
    unmap_file(&image->bytes);
    free(image->path);
    free(image->file);
    free(image);
}

const char *image_file(const Image *image) {
    return image->file;
}

Bytes image_bytes(const Image *image) {
    return image->bytes;
}

bool image_is_program(const Image *image) {
    return image->code_start < image->code_end;
}

bool image_has_program_code(const Image *image, uint64_t offset, uint64_t size) {
    return image->code_start <= offset && offset < image->code_end &&
           size <= image->code_end - offset;
}

/* NULL unless it is Go that we can read. The lock is held. */
static const GoTable *go_table_of(Image *image) {
    if (image->go_state == GO_UNSOUGHT) {
        int r = go_binary_find_table(image->elf, &image->go);

        image->go_state = r >= 0 ? GO_FOUND : r == -ENOENT ? GO_ABSENT : GO_UNREADABLE;
    }
    return image->go_state == GO_FOUND ? &image->go : NULL;
}

/* Only after go_table_of(). */
static bool find_in_go(const Image *image, uint64_t address, GoFunction *ret) {
    return image->go_state == GO_FOUND && go_table_find(&image->go, address, ret);
}

const Symbol *symbol_for_offset(SymbolPool *pool, SymbolKind kind, const char *path,
                                uint64_t offset) {
    _cleanup_free_ char *name = text_format("%s+0x%" PRIx64, path_basename(path), offset);

    return name ? symbol_pool_add(pool, kind, name, path) : NULL;
}

static const Symbol *symbol_for_function(const Image *image, SymbolPool *pool,
                                         const Function *function, const char *path,
                                         uint64_t offset) {
    Demangled buffer;
    GoFunction go;

    if (!function->name)
        return symbol_for_offset(pool, function->kind, path, offset);

    const char *name = demangle(function->name, &buffer);
    if (function->kind == SYMBOL_STUB) {
        _cleanup_free_ char *stub = text_format("%s@plt", name);
        return stub ? symbol_pool_add(pool, SYMBOL_STUB, stub, path) : NULL;
    }

    Symbol model = {
        .kind = function->kind,
        .name = name,
        .image = path,
        .debug_info = image->debug_info,
        .linked_address = function->start,
    };
    if (find_in_go(image, function->start, &go)) {
        model.debug_info = NULL;
        model.declared = go_table_line(&image->go, &go, function->start);
    }
    return symbol_pool_copy(pool, &model);
}

/* Reads the names, from the file itself and from wherever they were put when it was stripped. */
static int read_names(Image *image, const char *path, const char *symfs) {
    _cleanup_(elf_endp) Elf *separate = NULL;

    if (text_assign(&image->path, path) < 0)
        return -ENOMEM;
    if (!image->debug_info) {
        free(TAKE_PTR(image->debug_file));
        separate = debug_file_find(image->elf, path, symfs, &image->debug_file);
    }
    if (!image->debug_info && !separate && !image->mini_elf)
        image->mini_elf = debug_file_unpack_mini(image->elf, &image->mini_bytes);

    Elf *stripped = separate ?: image->mini_elf;
    image->has_symbols = stripped || section_exists(image->elf, ".symtab");
    if (function_table_init(&image->functions, image->elf, stripped, go_table_of(image)) < 0 ||
        (separate && use_dwarf(image, TAKE_PTR(separate)) < 0)) {
        function_table_clear(&image->functions);
        return -ENOMEM;
    }
    if (image->debug_info)
        debug_info_set_origin(image->debug_info,
                              image->has_own_dwarf ? image->path : image->debug_file, symfs);
    return 0;
}

/* Readies the tables for a place in the file, and gives its address. The lock is held. */
static int locate(Image *image, uint64_t offset, const SymbolPool *pool, const char *path,
                  uint64_t *ret_address) {
    if (!image->elf || elf_offset_to_address(image->elf, offset, ret_address) < 0)
        return -ENOENT;
    return image->functions.stretches.count > 0 ? 0
                                                : read_names(image, path, symbol_pool_symfs(pool));
}

int image_symbol(Image *image, uint64_t offset, SymbolPool *pool, const char *path,
                 ImageSymbol *ret) {
    uint64_t address;

    LOCK_SCOPE(&image->lock);
    int r = locate(image, offset, pool, path, &address);
    if (r < 0)
        return r;

    FunctionSpan span = function_table_find(&image->functions, address);
    Function *function = span.function;
    image->gave_nameless |= function->kind == SYMBOL_UNNAMED;
    if (!function->symbol)
        function->symbol = symbol_for_function(image, pool, function, path,
                                               offset - MIN(offset, address - function->start));
    if (!function->symbol)
        return -ENOMEM;

    *ret = (ImageSymbol){function->symbol, address - span.start, MAX(span.end - address, 1)};
    return 0;
}

InlinedSpan image_inlined(Image *image, uint64_t offset, SymbolPool *pool, const char *path) {
    uint64_t address;
    GoFunction go;

    {
        LOCK_SCOPE(&image->lock);
        if (locate(image, offset, pool, path, &address) < 0)
            return (InlinedSpan){.size = UINT64_MAX};
        if (image->go.extras.data && find_in_go(image, address, &go))
            return go_inlines_find(&image->go_inlines, &image->go, &go, address, pool, path);
    }

    InlinedSpan span = image->debug_info
                           ? debug_info_inlined(image->debug_info, address, pool, path)
                           : (InlinedSpan){.size = UINT64_MAX};
    if (image->go_state == GO_FOUND && address < image->go.text)
        span.size = MIN(span.size, image->go.text - address);
    return span;
}

SourceLine image_line(Image *image, uint64_t offset, SymbolPool *pool, const char *path) {
    uint64_t address;
    GoFunction go;

    pthread_mutex_lock(&image->lock);
    int r = locate(image, offset, pool, path, &address);
    pthread_mutex_unlock(&image->lock);

    if (r >= 0 && find_in_go(image, address, &go))
        return go_table_line(&image->go, &go, address);
    return r >= 0 && image->debug_info ? debug_info_line(image->debug_info, address)
                                       : (SourceLine){0};
}

/* Go's .debug_frame says nothing of rbp, and is wrong where the runtime switches stacks. */
static int find_rule(Image *image, uint64_t address, FrameRule **ret) {
    image->cfi = image->cfi ?: dwarf_getcfi_elf(image->elf);

    int r = image->cfi ? frame_rule_new(image->cfi, address, ret) : -ENOENT;
    if (r != -ENOENT || go_table_of(image) || image->go_state != GO_ABSENT)
        return r;

    /* Not a separate file's: the worker that unwinds may not see what the client sees. */
    r = image->has_own_dwarf ? debug_info_frame_rule(image->debug_info, address, ret) : -ENOENT;
    image->missing_rules += r == -ENOENT && !plt_holds(image->elf, address);
    return r;
}

int image_frame_rule(Image *image, uint64_t offset, FrameRule **ret) {
    uint64_t address;

    LOCK_SCOPE(&image->lock);
    if (!image->elf || elf_offset_to_address(image->elf, offset, &address) < 0)
        return -ENOENT;
    return find_rule(image, address, ret);
}

GoFrame image_go_frame(Image *image, uint64_t offset) {
    uint64_t address;

    LOCK_SCOPE(&image->lock);
    if (!image->elf || !go_table_of(image) ||
        elf_offset_to_address(image->elf, offset, &address) < 0)
        return (GoFrame){0};
    return go_frame_at(&image->go, address);
}

static bool is_32_bit(Bytes file) {
    return file.size > EI_CLASS && memcmp(file.data, ELFMAG, SELFMAG) == 0 &&
           file.data[EI_CLASS] == ELFCLASS32;
}

unsigned image_shortfalls(Image *image, const char **ret_path) {
    LOCK_SCOPE(&image->lock);
    *ret_path = image->path ?: image->file;
    if (!image->path)
        return is_32_bit(image->bytes) ? LACKS_SUPPORT : 0;

    return (image->go_state == GO_UNREADABLE ? LACKS_GO_TABLE : 0) |
           (image->missing_rules > TOLERATED_MISSING_RULES ? LACKS_UNWIND_TABLES : 0) |
           (image->gave_nameless && !image->has_symbols ? LACKS_SYMBOLS : 0) |
           (!image->debug_info && image->go_state == GO_ABSENT ? LACKS_DWARF : 0) |
           (image->debug_info ? debug_info_shortfalls(image->debug_info) : 0);
}

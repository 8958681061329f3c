#include "common/symbols/image.h"

#include <inttypes.h>

#include "common/io.h"
#include "common/lock.h"
#include "common/symbols/debug-file.h"
#include "common/symbols/demangle.h"
#include "common/symbols/elf-symbols.h"
#include "common/symbols/function-table.h"
#include "common/symbols/section.h"
#include "common/text.h"

struct Image {
    char *file;
    Bytes bytes;
    pthread_mutex_t lock;    /* Over the rest: libelf fills its caches as it is read. */
    Elf *elf;                /* NULL unless the file is x86-64 ELF. */
    FunctionTable functions; /* Empty until a name is needed. */
    Dwarf_CFI *cfi;          /* NULL until a rule is needed. */

    /* The file with the DWARF. Even if that is this one, it has a handle and a lock of its own. */
    Elf *debug_elf; /* Until `debug_info` takes it over. */
    DebugInfo *debug_info;
    Elf *mini_elf; /* From .gnu_debugdata. */
    Buffer mini_bytes;
};

/* libelf maps the file too, and FDREAD only makes it let go of the descriptor. */
static int open_elf(int fd, Elf **ret) {
    Error ignored;

    return elf_open_x86_64(fd, ret, &ignored) >= 0 && elf_cntl(*ret, ELF_C_FDREAD) < 0 ? -EIO : 0;
}

static bool has_dwarf(Elf *elf) {
    return section_exists(elf, ".debug_info") || section_exists(elf, ".zdebug_info");
}

int image_new(int fd, const char *file, Image **ret) {
    _cleanup_(image_freep) Image *image = malloc(sizeof(*image));
    if (!image)
        return -ENOMEM;

    *image = (Image){.file = strdup(file), .lock = PTHREAD_MUTEX_INITIALIZER};
    int r = image->file ? map_file(fd, &image->bytes) : -ENOMEM;
    if (r < 0)
        return r;

    if (open_elf(fd, &image->elf) < 0 ||
        (image->elf && has_dwarf(image->elf) && open_elf(fd, &image->debug_elf) < 0))
        return -EIO;

    *ret = TAKE_PTR(image);
    return 0;
}

void image_free(Image *image) {
    if (!image)
        return;

    function_table_clear(&image->functions);
    debug_info_free(image->debug_info);
    elf_end(image->debug_elf);
    elf_end(image->mini_elf);
    array_clear(&image->mini_bytes);
    dwarf_cfi_end(image->cfi);
    elf_end(image->elf);
    unmap_file(&image->bytes);
    free(image->file);
    free(image);
}

const char *image_file(const Image *image) {
    return image->file;
}

Bytes image_bytes(const Image *image) {
    return image->bytes;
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
    return symbol_pool_copy(pool, &model);
}

/* Finds the debug information too. Returns the symbols that were stripped from the file, if any. */
static Elf *find_stripped(Image *image, const SymbolPool *pool, const char *path) {
    if (image->debug_elf || image->debug_info)
        return NULL;

    image->debug_elf = debug_file_find(image->elf, path, symbol_pool_symfs(pool));
    if (!image->debug_elf && !image->mini_elf)
        image->mini_elf = debug_file_unpack_mini(image->elf, &image->mini_bytes);
    return image->debug_elf ?: image->mini_elf;
}

/* Readies the tables for a place in the file, and gives its address. The lock is held. */
static int locate(Image *image, uint64_t offset, const SymbolPool *pool, const char *path,
                  uint64_t *ret_address) {
    if (!image->elf || elf_offset_to_address(image->elf, offset, ret_address) < 0)
        return -ENOENT;
    if (image->functions.stretches.count > 0)
        return 0;

    if (function_table_init(&image->functions, image->elf, find_stripped(image, pool, path)) < 0 ||
        (image->debug_elf && debug_info_new(image->debug_elf, &image->debug_info) < 0)) {
        function_table_clear(&image->functions);
        return -ENOMEM;
    }
    image->debug_elf = NULL;
    return 0;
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

    pthread_mutex_lock(&image->lock);
    int r = locate(image, offset, pool, path, &address);
    pthread_mutex_unlock(&image->lock);

    if (r < 0 || !image->debug_info)
        return (InlinedSpan){.size = UINT64_MAX};
    return debug_info_inlined(image->debug_info, address, pool, path);
}

SourceLine image_line(Image *image, uint64_t offset, SymbolPool *pool, const char *path) {
    uint64_t address;

    pthread_mutex_lock(&image->lock);
    int r = locate(image, offset, pool, path, &address);
    pthread_mutex_unlock(&image->lock);

    return r >= 0 && image->debug_info ? debug_info_line(image->debug_info, address)
                                       : (SourceLine){0};
}

int image_frame_rule(Image *image, uint64_t offset, FrameRule **ret) {
    uint64_t address;

    LOCK_SCOPE(&image->lock);
    if (!image->elf || elf_offset_to_address(image->elf, offset, &address) < 0)
        return -ENOENT;

    image->cfi = image->cfi ?: dwarf_getcfi_elf(image->elf);
    return image->cfi ? frame_rule_new(image->cfi, address, ret) : -ENOENT;
}

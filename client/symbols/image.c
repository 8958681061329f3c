#include "client/symbols/image.h"

#include <inttypes.h>

#include "client/symbols/function-table.h"
#include "common/elf-symbols.h"
#include "common/io.h"
#include "common/lock.h"
#include "common/text.h"

struct Image {
    char *file;
    Bytes bytes;
    pthread_mutex_t lock;    /* Over the rest: libelf fills its caches as it is read. */
    Elf *elf;                /* NULL unless the file is x86-64 ELF. */
    FunctionTable functions; /* Empty until a name is needed. */
    Dwarf_CFI *cfi;          /* NULL until a rule is needed. */
};

int image_new(int fd, const char *file, Image **ret) {
    _cleanup_(image_freep) Image *image = malloc(sizeof(*image));
    Error ignored;

    if (!image)
        return -ENOMEM;

    *image = (Image){.file = strdup(file), .lock = PTHREAD_MUTEX_INITIALIZER};
    int r = image->file ? map_file(fd, &image->bytes) : -ENOMEM;
    if (r < 0)
        return r;

    /* libelf has mapped the file too, and FDREAD only makes it let go of the descriptor. */
    if (elf_open_x86_64(fd, &image->elf, &ignored) >= 0 && elf_cntl(image->elf, ELF_C_FDREAD) < 0)
        return -EIO;

    *ret = TAKE_PTR(image);
    return 0;
}

void image_free(Image *image) {
    if (!image)
        return;

    function_table_clear(&image->functions);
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

static const Symbol *symbol_for_function(SymbolPool *pool, const Function *function,
                                         const char *path, uint64_t offset) {
    if (!function->name)
        return symbol_for_offset(pool, function->kind, path, offset);

    _cleanup_free_ char *name =
        text_format("%s%s", function->name, function->kind == SYMBOL_STUB ? "@plt" : "");
    return name ? symbol_pool_add(pool, function->kind, name, path) : NULL;
}

int image_symbol(Image *image, uint64_t offset, SymbolPool *pool, const char *path,
                 ImageSymbol *ret) {
    uint64_t address;

    LOCK_SCOPE(&image->lock);
    if (!image->elf || elf_offset_to_address(image->elf, offset, &address) < 0)
        return -ENOENT;

    if (image->functions.stretches.count == 0 &&
        function_table_init(&image->functions, image->elf) < 0) {
        function_table_clear(&image->functions);
        return -ENOMEM;
    }

    FunctionSpan span = function_table_find(&image->functions, address);
    Function *function = span.function;
    if (!function->symbol)
        function->symbol = symbol_for_function(pool, function, path,
                                               offset - MIN(offset, address - function->start));
    if (!function->symbol)
        return -ENOMEM;

    *ret = (ImageSymbol){function->symbol, address - span.start, MAX(span.end - address, 1)};
    return 0;
}

int image_frame_rule(Image *image, uint64_t offset, FrameRule **ret) {
    uint64_t address;

    LOCK_SCOPE(&image->lock);
    if (!image->elf || elf_offset_to_address(image->elf, offset, &address) < 0)
        return -ENOENT;

    image->cfi = image->cfi ?: dwarf_getcfi_elf(image->elf);
    return image->cfi ? frame_rule_new(image->cfi, address, ret) : -ENOENT;
}

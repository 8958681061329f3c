#include "common/symbols/debug-file.h"

#include <elfutils/libdwelf.h>
#include <isa-l/crc.h>
#include <lzma.h>

#include "common/cursor.h"
#include "common/io.h"
#include "common/symbols/build-id.h"
#include "common/symbols/debuginfod.h"
#include "common/symbols/elf-symbols.h"
#include "common/symbols/section.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"
#define MAX_MINI_BYTES (256 * MIB)

typedef struct Wanted {
    const char *path;
    Bytes build_id;
    const char *link; /* A file name, or NULL. */
    GElf_Word link_crc;
    char *opened; /* The last file that was tried. */
} Wanted;

/* Closes `fd`, which may be an error. */
static Elf *read_elf(int fd) {
    _cleanup_close_ int owned = fd;
    _cleanup_(elf_endp) Elf *elf = NULL;
    Error ignored;

    if (owned < 0 || elf_open_x86_64(owned, &elf, &ignored) < 0 || elf_cntl(elf, ELF_C_FDREAD) < 0)
        return NULL;
    return TAKE_PTR(elf);
}

static Elf *open_elf(Wanted *wanted, const char *file) {
    free(wanted->opened);
    wanted->opened = file ? strdup(file) : NULL;
    return file ? read_elf(open_regular_at(AT_FDCWD, file)) : NULL;
}

/* Takes `candidate` over, which may be NULL. */
static Elf *if_same_build(const Wanted *wanted, Elf *candidate) {
    _cleanup_(elf_endp) Elf *elf = candidate;
    Bytes id = build_id_read(elf);

    if (id.size == 0 || id.size != wanted->build_id.size ||
        memcmp(id.data, wanted->build_id.data, id.size) != 0)
        return NULL;

    /* What dwz shares may be strings alone. */
    bool is_of_use = section_exists(elf, ".debug_info") || section_exists(elf, ".debug_str") ||
                     section_exists(elf, ".symtab");
    return is_of_use ? TAKE_PTR(elf) : NULL;
}

static Elf *find_by_build_id(Wanted *wanted, const char *root) {
    _cleanup_free_ char *file =
        build_id_path(root, DEBUG_DIRECTORY, build_id_format(wanted->build_id), ".debug");

    return if_same_build(wanted, open_elf(wanted, file));
}

static Elf *open_linked(Wanted *wanted, const char *file) {
    _cleanup_(elf_endp) Elf *elf = open_elf(wanted, file);
    size_t size;
    const char *content = elf ? elf_rawfile(elf, &size) : NULL;

    if (!content)
        return NULL;
    if (crc32_gzip_refl(0, (const uint8_t *)content, size) == wanted->link_crc)
        return TAKE_PTR(elf);

    /* A debug file may have its program's own name, and then the first place holds the program. */
    if (!streq(wanted->link, path_basename(wanted->path)))
        print_note("ignoring %s: its checksum is not the one that %s names", file, wanted->path);
    return NULL;
}

static Elf *find_by_link(Wanted *wanted, const char *root) {
    static const struct {
        const char *before, *after;
    } places[] = {{"", ""}, {"", ".debug/"}, {DEBUG_DIRECTORY, ""}};
    int directory_length = (int)(path_basename(wanted->path) - wanted->path);
    Elf *found = NULL;

    if (!wanted->link || strchr(wanted->link, '/') || *wanted->path != '/')
        return NULL;

    for (size_t i = 0; !found && i < ELEMENTSOF(places); i++) {
        _cleanup_free_ char *file =
            text_format("%s%s%.*s%s%s", root, places[i].before, directory_length, wanted->path,
                        places[i].after, wanted->link);

        found = open_linked(wanted, file);
    }
    return found;
}

static Elf *find_below(Wanted *wanted, const char *root) {
    return find_by_build_id(wanted, root) ?: find_by_link(wanted, root);
}

/* A build tree holds the program as it was before it was stripped. */
static Elf *find_unstripped(Wanted *wanted, const char *root) {
    _cleanup_free_ char *file = text_format("%s/%s", root, wanted->path);
    _cleanup_(elf_endp) Elf *elf = if_same_build(wanted, open_elf(wanted, file));

    return elf && section_exists(elf, ".debug_info") ? TAKE_PTR(elf) : NULL;
}

Elf *debug_file_find(Elf *elf, const char *path, const char *symfs, char **ret_file) {
    Wanted wanted = {.path = path, .build_id = build_id_read(elf)};

    wanted.link = dwelf_elf_gnu_debuglink(elf, &wanted.link_crc);
    Elf *found = symfs ? find_below(&wanted, symfs) ?: find_unstripped(&wanted, symfs) : NULL;
    found = found ?: find_below(&wanted, "");
    if (ret_file)
        *ret_file = found ? TAKE_PTR(wanted.opened) : NULL;
    free(wanted.opened);
    return found ?: if_same_build(&wanted, read_elf(debuginfod_fetch(wanted.build_id, path)));
}

/* A relative name counts from where `file` really is: one below .build-id/ is often a link. */
static Elf *find_shared_below(Wanted *wanted, const char *root, const char *file) {
    _cleanup_free_ char *real = file ? realpath(file, NULL) : NULL;
    const char *beside = real ?: file ?: "";
    int length = *wanted->path == '/' ? 0 : (int)(path_basename(beside) - beside);
    _cleanup_free_ char *named = text_format("%s%.*s%s", root, length, beside, wanted->path);

    return find_by_build_id(wanted, root) ?: if_same_build(wanted, open_elf(wanted, named));
}

Elf *debug_file_find_shared(Bytes link, const char *file, const char *symfs) {
    Cursor cursor = cursor_over(link);
    Wanted wanted = {.path = cursor_string(&cursor)};

    wanted.build_id = cursor_bytes(&cursor, cursor.left);
    if (wanted.build_id.size == 0 || wanted.build_id.size > MAX_BUILD_ID_BYTES)
        return NULL;

    Elf *found = symfs ? find_shared_below(&wanted, symfs, file) : NULL;
    found = found ?: find_shared_below(&wanted, "", file);
    free(wanted.opened);
    return found
               ?: if_same_build(&wanted, read_elf(debuginfod_fetch(wanted.build_id, wanted.path)));
}

Elf *debug_file_unpack_mini(Elf *elf, Buffer *storage) {
    _cleanup_(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
    GElf_Shdr header;
    Elf_Data *packed = section_find(elf, ".gnu_debugdata", &header);
    if (!packed)
        return NULL;

    lzma_ret r = lzma_stream_decoder(&stream, MAX_MINI_BYTES, 0);
    stream.next_in = packed->d_buf;
    stream.avail_in = packed->d_size;
    while (r == LZMA_OK && storage->count < MAX_MINI_BYTES &&
           ARRAY_RESERVE(storage, packed->d_size + 1) >= 0) {
        stream.next_out = storage->items + storage->count;
        stream.avail_out = storage->capacity - storage->count;
        r = lzma_code(&stream, LZMA_FINISH);
        storage->count = stream.total_out;
    }
    return r == LZMA_STREAM_END ? elf_memory((char *)storage->items, storage->count) : NULL;
}

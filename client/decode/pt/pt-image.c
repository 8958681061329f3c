#include "client/decode/pt/pt-image.h"

/* Without a limit to fill, libipt unmaps a file and drops its blocks whenever control leaves it. */
#define SECTION_CACHE_BYTES (1 * GIB)

static int read_code(uint8_t *buffer, size_t size, _unused_ const struct pt_asid *asid,
                     uint64_t address, void *context) {
    CodeImage *image = context;
    const Region *region = code_view_region(image->code, address);
    Bytes code = code_view_bytes(image->code, address);

    if (code.size == 0) {
        image->unreadable = address;
        return -pte_nomap;
    }
    if (region->file && region != image->refused)
        image->wanted = region;

    size = MIN(size, code.size);
    memcpy(buffer, code.data, size);
    return (int)size;
}

int code_image_init(CodeImage *image, CodeView *code) {
    *image = (CodeImage){
        .code = code,
        .generation = code->generation,
        .image = pt_image_alloc(NULL),
        .sections = pt_iscache_alloc(NULL),
    };
    if (!image->image || !image->sections)
        return -ENOMEM;

    pt_iscache_set_limit(image->sections, SECTION_CACHE_BYTES);
    pt_image_set_callback(image->image, read_code, image);
    return 0;
}

void code_image_clear(CodeImage *image) {
    pt_image_free(TAKE_PTR(image->image));
    pt_iscache_free(TAKE_PTR(image->sections));
}

static bool load(CodeImage *image, const Region *region) {
    int section = pt_iscache_add_file(image->sections, region->file, region->offset,
                                      region->code.size, region->start);

    return section >= 0 && pt_image_add_cached(image->image, image->sections, section, NULL) >= 0;
}

void code_image_reload(CodeImage *image) {
    const Region *wanted = TAKE_PTR(image->wanted);

    if (image->generation != image->code->generation) {
        image->generation = image->code->generation;
        pt_image_remove_by_asid(image->image, NULL);
    } else if (!load(image, wanted)) {
        image->refused = wanted;
    }
}

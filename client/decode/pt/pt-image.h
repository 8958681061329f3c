/*
 * Shows libipt a process's code. A process may have hundreds of mappings of which a thread runs in
 * three, so a file is loaded only once libipt has asked for bytes in it. Until then, and for code
 * that has no file, the bytes are served one instruction at a time.
 */
#pragma once

#include <intel-pt.h>

#include "client/decode/pt/pt-code.h"

typedef struct CodeImage {
    CodeView *code;
    unsigned generation;
    struct pt_image *image;
    struct pt_image_section_cache *sections;
    const Region *wanted;  /* libipt has just read from it the slow way */
    const Region *refused; /* the last that could not be loaded */
    uint64_t unreadable;   /* the last address for which there was no code */
} CodeImage;

/* `image` must not move afterwards. */
int code_image_init(CodeImage *image, CodeView *code);
void code_image_clear(CodeImage *image);

void code_image_reload(CodeImage *image);

/* Call between blocks: libipt's image must not change while it is reading. */
static inline void code_image_update(CodeImage *image) {
    if (unlikely(image->wanted || image->generation != image->code->generation))
        code_image_reload(image);
}

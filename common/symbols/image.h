/*
 * A file that a process had mapped: its bytes, and the names of its code. It is untrusted, and need
 * not be ELF. Places in it are file offsets. Several threads may use one at once.
 */
#pragma once

#include "common/array.h"
#include "common/symbols/debug-info.h"
#include "common/symbols/frame-rule.h"
#include "common/symbols/go-frame.h"
#include "common/symbols/symbol.h"

typedef struct Image Image;

/* Maps `fd`, which was opened from `file` and may be closed afterwards. */
int image_new(int fd, const char *file, Image **ret);
void image_free(Image *image);
DEFINE_CLEANUP(Image *, image_free)

const char *image_file(const Image *image);
Bytes image_bytes(const Image *image);

/* Whether it is a program, and so is never unloaded. */
bool image_is_program(const Image *image);

/* Whether it is a program, and these places are all in the pages of its code. */
bool image_has_program_code(const Image *image, uint64_t offset, uint64_t size);

typedef struct ImageSymbol {
    const Symbol *symbol;
    uint64_t before; /* So many bytes before the place asked for belong to it too, */
    uint64_t after;  /* and so many from that place on. */
} ImageSymbol;

/*
 * Names the code at `offset`, reading the symbols on first use. `path` is what the process called
 * the file. -ENOENT if the place is in no segment of an ELF file.
 */
int image_symbol(Image *image, uint64_t offset, SymbolPool *pool, const char *path,
                 ImageSymbol *ret);

/* The inlined calls that the code at `offset` belongs to. The other arguments are as above. */
InlinedSpan image_inlined(Image *image, uint64_t offset, SymbolPool *pool, const char *path);

/* Its line, likewise. */
SourceLine image_line(Image *image, uint64_t offset, SymbolPool *pool, const char *path);

/* How to find the caller of the code at `offset`. -ENOENT if the file does not say. */
int image_frame_rule(Image *image, uint64_t offset, FrameRule **ret);

/* The same for code in Go, which has no such rule. */
GoFrame image_go_frame(Image *image, uint64_t offset);

/* The Shortfall bits of the lookups so far, and the path that they were made under. */
unsigned image_shortfalls(Image *image, const char **ret_path);

/* A new symbol for nameless code: "library+0xOFFSET". */
const Symbol *symbol_for_offset(SymbolPool *pool, SymbolKind kind, const char *path,
                                uint64_t offset);

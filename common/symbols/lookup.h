/*
 * From a function's name to its code: the reverse of image.h, on the same sources. Triggers and
 * --filter both look functions up here, so both take whatever name a report shows.
 */
#pragma once

#include "common/symbols/elf-symbols.h"
#include "common/symbols/function-names.h"
#include "common/symbols/function-table.h"
#include "common/symbols/unit-index.h"

/* An ELF file, with the symbols that were stripped from it if they can be found. */
typedef struct Binary {
    const char *path; /* As the process knows it. */
    Elf *elf;
    Elf *stripped;
    Buffer mini_bytes;
    FunctionTable functions; /* Empty until it is needed. */
    UnitIndex units;
} Binary;

/* `path` and `symfs` are as for debug_file_find(). Close `ret` even if this fails. */
int binary_open(int fd, const char *path, const char *symfs, Binary *ret, Error *error);
void binary_close(Binary *binary);

int binary_visit_functions(const Binary *binary, ElfFunctionVisitor *visit, void *context);

/* The function around an address, if a symbol or an unwind entry gives its bounds. Else NULL. */
const Function *binary_function_at(Binary *binary, uint64_t address);

typedef struct FoundFunction {
    ElfFunction code;
    FunctionMatch match;
    bool also_inlined; /* The debug information says that some callers have it inlined. */
} FoundFunction;

typedef ARRAY(FoundFunction) FoundFunctions;

/*
 * Takes what function_match() does, and "FILE+0xOFFSET" for a function without a name. With a
 * `version` such as "GLIBC_2.34", which may be NULL, only that version of the symbol counts.
 */
int binary_find(Binary *binary, const char *name, const char *version, FoundFunctions *ret);

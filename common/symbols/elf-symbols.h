/* The functions in an ELF file's symbol tables, and where the file holds their code. */
#pragma once

#include <gelf.h>

#include "common/array.h"
#include "common/error.h"

DEFINE_CLEANUP(Elf *, elf_end)

/* libelf reads `fd` lazily, so keep it open. Fails unless the file is x86-64 ELF. */
int elf_open_x86_64(int fd, Elf **ret, Error *error);

typedef struct ElfFunction {
    const char *name; /* Lives as long as the Elf. */
    uint64_t address; /* As linked. */
    uint64_t size;    /* 0 if unknown. */
    uint8_t binding;  /* STB_* */
    bool indirect;    /* An ifunc: the address is its resolver's. */
} ElfFunction;

/* A negative return ends the walk and is passed on. */
typedef int ElfFunctionVisitor(const ElfFunction *function, void *context);

/* Visits each function defined in .symtab and .dynsym. One in both is visited twice. */
int elf_visit_functions(Elf *elf, ElfFunctionVisitor *visit, void *context);

/* Translate by the loadable segments. -ENOENT if none holds the place. */
int elf_address_to_offset(Elf *elf, uint64_t address, uint64_t *ret_offset);
int elf_offset_to_address(Elf *elf, uint64_t offset, uint64_t *ret_address);

/* What the file holds from `address` to the end of that segment. Empty if none has it. */
Bytes elf_bytes_at(Elf *elf, uint64_t address);

/* The first address from `from` on that holds `wanted`, in a segment with these PF_*. Else 0. */
uint64_t elf_search(Elf *elf, uint32_t flags, uint64_t from, Bytes wanted);

/* An entry of the dynamic segment, by its DT_*. 0 if there is none. */
uint64_t elf_dynamic_value(Elf *elf, int64_t tag);

/* Where one libjvm keeps things, by the tables that it exports for debuggers. */
#pragma once

#include "common/runtimes/runtime.h"

/* Each stands for a field's offset, a static field's address, or a type's size. */
typedef enum VmField {
    CODE_HEAPS,
    CODE_LOW,
    CODE_HIGH,
    INTERPRETER,
    CALL_STUB_RETURN,
    THREAD_LIST,
    JAVA_HEAP,
    FIRST_OFFSET, /* Those before it are addresses. */

    ARRAY_LENGTH = FIRST_OFFSET,
    ARRAY_DATA,
    HEAP_MEMORY,
    HEAP_MAP,
    HEAP_SEGMENT_BITS,
    SPACE_LOW,
    SPACE_END,
    BLOCK_IS_USED,
    BLOB_NAME,
    BLOB_SIZE,
    BLOB_CODE,
    BLOB_CODE_END,
    BLOB_FRAME_COMPLETE,
    BLOB_FRAME_WORDS,
    NMETHOD_METHOD,
    NMETHOD_ID,
    NMETHOD_ENTRY,
    NMETHOD_DEOPT,
    NMETHOD_DEOPT_HANDLE,
    NMETHOD_ORIGINAL_PC,
    NMETHOD_METADATA,
    NMETHOD_SCOPES,
    NMETHOD_PCS,
    NMETHOD_PCS_END,
    QUEUE_BUFFER,
    QUEUE_END,
    CODELET_SIZE,
    CODELET_DESCRIPTION,
    METHOD_CONST,
    CONST_POOL,
    CONST_SIZE,
    CONST_FLAGS,
    CONST_CODE_SIZE,
    CONST_NAME,
    POOL_CACHE,
    POOL_CLASS,
    POOL_FILE,
    CACHE_POOL,
    CLASS_NAME,
    SYMBOL_LENGTH,
    SYMBOL_BODY,
    JAVA_HEAP_IS_COLLECTING,
    LIST_LENGTH,
    LIST_THREADS,
    THREAD_OS_THREAD,
    THREAD_MONITOR,
    THREAD_STACK_BASE,
    THREAD_STACK_SIZE,
    THREAD_ANCHOR,
    ANCHOR_SP,
    ANCHOR_FP,
    ANCHOR_PC,
    OS_THREAD_TID,
    OS_THREAD_PTHREAD,
    MONITOR_OWNER,
    FIRST_SIZE, /* From here on, they are sizes. */

    SIZE_OF_BLOCK = FIRST_SIZE,
    SIZE_OF_CONST,
    SIZE_OF_POOL,
    FIELDS,
} VmField;

/* No offset or size is larger. */
enum { MAX_OFFSET = 4096 };

typedef struct FieldName {
    const char *type, *field;
    const char *later_field; /* Its name in later releases, or NULL. */
} FieldName;

extern const FieldName hotspot_field_names[FIELDS];

/* An entry of gHotSpotVMStructs, and one of gHotSpotVMTypes. Each table ends with a NULL type. */
typedef struct StructEntry {
    uint64_t type, field, field_type;
    uint32_t is_static;
    uint64_t offset, address;
} StructEntry;

typedef struct TypeEntry {
    uint64_t type, supertype;
    uint32_t traits[3];
    uint64_t size;
} TypeEntry;

/* What a RuntimeBinary's `layout` holds. */
typedef enum BinaryAddress {
    ADDRESS_OF_STRUCTS,
    ADDRESS_OF_TYPES,
    ADDRESS_OF_OPERATION_LOCK, /* 0 in a stripped libjvm. */
} BinaryAddress;

bool hotspot_recognise(Bytes file, RuntimeBinary *ret);

/* Fails as RuntimeType's start() does. */
int hotspot_read_layout(const RuntimeBinary *binary, uint64_t bias, MemoryReader memory,
                        uint64_t ret[FIELDS]);

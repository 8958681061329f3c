#include "common/runtimes/hotspot/layout.h"

#include <stdio.h>

#include "common/runtimes/exports.h"
#include "common/text.h"

const FieldName hotspot_field_names[FIELDS] = {
    [CODE_HEAPS] = {"CodeCache", "_heaps"},
    [CODE_LOW] = {"CodeCache", "_low_bound"},
    [CODE_HIGH] = {"CodeCache", "_high_bound"},
    [INTERPRETER] = {"AbstractInterpreter", "_code"},
    [CALL_STUB_RETURN] = {"StubRoutines", "_call_stub_return_address"},
    [THREAD_LIST] = {"ThreadsSMRSupport", "_java_thread_list"},
    [JAVA_HEAP] = {"Universe", "_collectedHeap"},
    [ARRAY_LENGTH] = {"GrowableArrayBase", "_len"},
    [ARRAY_DATA] = {"GrowableArray<int>", "_data"},
    [HEAP_MEMORY] = {"CodeHeap", "_memory"},
    [HEAP_MAP] = {"CodeHeap", "_segmap"},
    [HEAP_SEGMENT_BITS] = {"CodeHeap", "_log2_segment_size"},
    [SPACE_LOW] = {"VirtualSpace", "_low"},
    [SPACE_END] = {"VirtualSpace", "_high_boundary"},
    [BLOCK_IS_USED] = {"HeapBlock::Header", "_used"},
    [BLOB_NAME] = {"CodeBlob", "_name"},
    [BLOB_SIZE] = {"CodeBlob", "_size"},
    [BLOB_CODE] = {"CodeBlob", "_code_begin"},
    [BLOB_CODE_END] = {"CodeBlob", "_code_end"},
    [BLOB_FRAME_COMPLETE] = {"CodeBlob", "_frame_complete_offset"},
    [BLOB_FRAME_WORDS] = {"CodeBlob", "_frame_size"},
    [NMETHOD_METHOD] = {"CompiledMethod", "_method"},
    [NMETHOD_ID] = {"nmethod", "_compile_id"},
    [NMETHOD_ENTRY] = {"nmethod", "_verified_entry_point"},
    [NMETHOD_DEOPT] = {"CompiledMethod", "_deopt_handler_begin"},
    [NMETHOD_DEOPT_HANDLE] = {"CompiledMethod", "_deopt_mh_handler_begin"},
    [NMETHOD_ORIGINAL_PC] = {"nmethod", "_orig_pc_offset"},
    [NMETHOD_METADATA] = {"nmethod", "_metadata_offset"},
    [NMETHOD_SCOPES] = {"CompiledMethod", "_scopes_data_begin"},
    [NMETHOD_PCS] = {"nmethod", "_scopes_pcs_offset"},
    [NMETHOD_PCS_END] = {"nmethod", "_dependencies_offset"},
    [QUEUE_BUFFER] = {"StubQueue", "_stub_buffer"},
    [QUEUE_END] = {"StubQueue", "_queue_end"},
    [CODELET_SIZE] = {"InterpreterCodelet", "_size"},
    [CODELET_DESCRIPTION] = {"InterpreterCodelet", "_description"},
    [METHOD_CONST] = {"Method", "_constMethod"},
    [CONST_POOL] = {"ConstMethod", "_constants"},
    [CONST_SIZE] = {"ConstMethod", "_constMethod_size"},
    [CONST_FLAGS] = {"ConstMethod", "_flags", "_flags._flags"},
    [CONST_CODE_SIZE] = {"ConstMethod", "_code_size"},
    [CONST_NAME] = {"ConstMethod", "_name_index"},
    [POOL_CACHE] = {"ConstantPool", "_cache"},
    [POOL_CLASS] = {"ConstantPool", "_pool_holder"},
    [POOL_FILE] = {"ConstantPool", "_source_file_name_index"},
    [CACHE_POOL] = {"ConstantPoolCache", "_constant_pool"},
    [CLASS_NAME] = {"Klass", "_name"},
    [SYMBOL_LENGTH] = {"Symbol", "_length"},
    [SYMBOL_BODY] = {"Symbol", "_body"},
    [JAVA_HEAP_IS_COLLECTING] = {"CollectedHeap", "_is_gc_active", "_is_stw_gc_active"},
    [LIST_LENGTH] = {"ThreadsList", "_length"},
    [LIST_THREADS] = {"ThreadsList", "_threads"},
    [THREAD_OS_THREAD] = {"JavaThread", "_osthread"},
    [THREAD_MONITOR] = {"JavaThread", "_current_pending_monitor"},
    [THREAD_STACK_BASE] = {"JavaThread", "_stack_base"},
    [THREAD_STACK_SIZE] = {"JavaThread", "_stack_size"},
    [THREAD_ANCHOR] = {"JavaThread", "_anchor"},
    [ANCHOR_SP] = {"JavaFrameAnchor", "_last_Java_sp"},
    [ANCHOR_FP] = {"JavaFrameAnchor", "_last_Java_fp"},
    [ANCHOR_PC] = {"JavaFrameAnchor", "_last_Java_pc"},
    [OS_THREAD_TID] = {"OSThread", "_thread_id"},
    [OS_THREAD_PTHREAD] = {"OSThread", "_pthread_id"},
    [MONITOR_OWNER] = {"ObjectMonitor", "_owner"},
    [SIZE_OF_BLOCK] = {"HeapBlock", ""},
    [SIZE_OF_CONST] = {"ConstMethod", ""},
    [SIZE_OF_POOL] = {"ConstantPool", ""},
};

/* Recognising the binary */

/* From what `java -Xinternalversion` prints: "... Server VM (17.0.15+6) for linux-amd64 ...". */
static void read_version(Bytes file, RuntimeBinary *ret) {
    static const char before[] = "64-Bit Server VM (";
    const uint8_t *found = memmem(file.data, file.size, before, strlen(before));
    char version[16] = "";

    if (found) {
        const uint8_t *text = found + strlen(before);

        memcpy(version, text, MIN(sizeof(version) - 1, (size_t)(file.data + file.size - text)));
        version[strspn(version, "0123456789.")] = '\0';
    }
    ret->version = strtoul(version, NULL, 10);
    snprintf(ret->name, sizeof(ret->name), "HotSpot%s%s", *version ? " " : "", version);
}

bool hotspot_recognise(Bytes file, RuntimeBinary *ret) {
    enum { CREATE, STRUCTS, TYPES, EXPORTS };
    Export exports[EXPORTS] = {{"JNI_CreateJavaVM"}, {"gHotSpotVMStructs"}, {"gHotSpotVMTypes"}};
    Export lock = {"VMOperation_lock"};

    exports_find(file, exports, EXPORTS);
    if (!exports[CREATE].offset || !exports[STRUCTS].address || !exports[TYPES].address)
        return false;

    read_version(file, ret);
    if (ret->version != 17 && ret->version != 21)
        ret->advice = "run it on Java 17 or 21, or with -XX:+PreserveFramePointer and then "
                      "jcmd PID Compiler.perfmap";
    exports_find_private(file, &lock, 1);
    ret->code_address = exports[CREATE].address;
    ret->code_offset = exports[CREATE].offset;
    ret->layout[ADDRESS_OF_STRUCTS] = exports[STRUCTS].address;
    ret->layout[ADDRESS_OF_TYPES] = exports[TYPES].address;
    ret->layout[ADDRESS_OF_OPERATION_LOCK] = lock.address;
    return true;
}

/* Reading its tables */

enum { MAX_ENTRIES = 2048, NAME_BYTES = 40 };

#define NOT_FOUND UINT64_MAX

typedef struct Name {
    char text[NAME_BYTES + 1];
} Name;

static Name read_name(MemoryReader memory, uint64_t address) {
    Name name = {""};

    return memory.read(memory.context, address, name.text, NAME_BYTES) ? name : (Name){""};
}

static void note_entry(const char *type, const char *field, uint64_t value, uint64_t *layout) {
    for (size_t i = 0; i < FIELDS; i++) {
        const FieldName *name = &hotspot_field_names[i];

        if (streq(name->type, type) &&
            (streq(name->field, field) || (name->later_field && streq(name->later_field, field))))
            layout[i] = value;
    }
}

static void read_structs(MemoryReader memory, uint64_t table, uint64_t *layout) {
    StructEntry entry;

    for (size_t i = 0; i < MAX_ENTRIES; i++) {
        if (!memory.read(memory.context, table + i * sizeof(entry), &entry, sizeof(entry)) ||
            !entry.type)
            return;
        note_entry(read_name(memory, entry.type).text, read_name(memory, entry.field).text,
                   entry.is_static ? entry.address : entry.offset, layout);
    }
}

static void read_types(MemoryReader memory, uint64_t table, uint64_t *layout) {
    TypeEntry entry;

    for (size_t i = 0; i < MAX_ENTRIES; i++) {
        if (!memory.read(memory.context, table + i * sizeof(entry), &entry, sizeof(entry)) ||
            !entry.type)
            return;
        note_entry(read_name(memory, entry.type).text, "", entry.size, layout);
    }
}

int hotspot_read_layout(const RuntimeBinary *binary, uint64_t bias, MemoryReader memory,
                        uint64_t ret[FIELDS]) {
    uint64_t structs, types;

    if (!memory.read(memory.context, bias + binary->layout[ADDRESS_OF_STRUCTS], &structs,
                     sizeof(structs)) ||
        !memory.read(memory.context, bias + binary->layout[ADDRESS_OF_TYPES], &types,
                     sizeof(types)))
        return -ENOENT;

    for (size_t i = 0; i < FIELDS; i++)
        ret[i] = NOT_FOUND;
    read_structs(memory, structs, ret);
    read_types(memory, types, ret);

    /* libjvm's constructors fill the tables in, just after it has been mapped. */
    for (size_t i = 0; i < FIELDS; i++)
        if (i < FIRST_OFFSET ? ret[i] == NOT_FOUND || ret[i] == 0 : ret[i] > MAX_OFFSET)
            return -EAGAIN;
    return 0;
}

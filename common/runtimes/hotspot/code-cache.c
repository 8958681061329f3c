/* The JVM's generated code: its heaps, its interpreter, and which blob has an address. */
#include "common/runtimes/hotspot/internal.h"
#include "common/text.h"

enum { MAX_HEAPS = 8, MAX_CODELETS = 1024, MAX_FRAME_WORDS = 65536, HEADER_BYTES = 384 };

#define MAX_BLOB_BYTES (16 * MIB)

typedef struct Label {
    char text[32];
} Label;

static Label read_label(const Hotspot *jvm, uint64_t address) {
    Label label = {""};

    hotspot_read(jvm, address, label.text, sizeof(label.text) - 1);
    return label;
}

static int read_heaps(const Hotspot *jvm, CodeCache *code) {
    uint64_t list = hotspot_word(jvm, 0, CODE_HEAPS), heaps[MAX_HEAPS];
    size_t count = MIN(hotspot_number(jvm, list, ARRAY_LENGTH, sizeof(uint32_t)), MAX_HEAPS);

    hotspot_read(jvm, hotspot_word(jvm, list, ARRAY_DATA), heaps, count * sizeof(*heaps));
    code->heaps.count = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t memory = heaps[i] + jvm->layout[HEAP_MEMORY];
        CodeHeap heap = {hotspot_word(jvm, memory, SPACE_LOW), hotspot_word(jvm, memory, SPACE_END),
                         hotspot_word(jvm, heaps[i] + jvm->layout[HEAP_MAP], SPACE_LOW),
                         (uint32_t)hotspot_number(jvm, heaps[i], HEAP_SEGMENT_BITS, 1) % 32};

        if (ARRAY_PUSH(&code->heaps, heap) < 0)
            return -ENOMEM;
    }
    return 0;
}

static uint64_t find_enter(const Hotspot *jvm, Codelet codelet) {
    static const uint8_t enter[] = {0x55, 0x48, 0x8b, 0xec}; /* push rbp; mov rbp, rsp */
    uint8_t bytes[1024];
    size_t size = MIN(codelet.end - codelet.start, sizeof(bytes));

    hotspot_read(jvm, codelet.start, bytes, size);
    const uint8_t *found = memmem(bytes, size, enter, sizeof(enter));
    return found ? codelet.start + (uint64_t)(found - bytes) : codelet.end;
}

/* "ireturn", "return" and their kin, but not the "return entry points" to which they lead. */
static bool is_return_bytecode(const char *description) {
    return streq(description, "return") || streq(description + !!*description, "return") ||
           streq(description, "return_register_finalizer");
}

static int read_codelets(const Hotspot *jvm, CodeCache *code) {
    uint64_t at = code->interpreter;

    code->codelets.count = 0;
    for (size_t i = 0; i < MAX_CODELETS && at < code->interpreter_end; i++) {
        Codelet codelet = {at, at + hotspot_number(jvm, at, CODELET_SIZE, sizeof(uint32_t))};
        Label label = read_label(jvm, hotspot_word(jvm, at, CODELET_DESCRIPTION));

        if (codelet.end <= at)
            break;
        if (skip_prefix(label.text, "method entry point"))
            codelet.enter = find_enter(jvm, codelet);
        if ((codelet.enter || is_return_bytecode(label.text)) &&
            ARRAY_PUSH(&code->codelets, codelet) < 0)
            return -ENOMEM;
        at = codelet.end;
    }
    return 0;
}

/* The JVM lists its first thread after it has made its interpreter, and before it runs Java. */
void hotspot_find_code(Hotspot *jvm) {
    CodeCache *code = &jvm->code;

    if (hotspot_number(jvm, hotspot_word(jvm, 0, THREAD_LIST), LIST_LENGTH, sizeof(uint32_t)) == 0)
        return;

    uint64_t queue = hotspot_word(jvm, 0, INTERPRETER);
    code->interpreter = hotspot_word(jvm, queue, QUEUE_BUFFER);
    code->interpreter_end =
        code->interpreter + hotspot_number(jvm, queue, QUEUE_END, sizeof(uint32_t));
    code->call_stub_return = hotspot_word(jvm, 0, CALL_STUB_RETURN);
    if (read_heaps(jvm, code) < 0 || read_codelets(jvm, code) < 0)
        return;

    code->start = hotspot_word(jvm, 0, CODE_LOW);
    code->end = hotspot_word(jvm, 0, CODE_HIGH);
}

/* Each byte of the map says how many segments to go back, and is 0 at the start of a block. */
static uint64_t find_block(const Hotspot *jvm, uint64_t pc) {
    enum { FREE = 0xff, MAX_HOPS = 1024 };
    const CodeHeap *heap = ARRAY_FIND(each, &jvm->code.heaps, each->start <= pc && pc < each->end);
    uint64_t segment = heap ? (pc - heap->start) >> heap->segment_bits : 0;
    uint8_t back;

    for (size_t hops = 0; heap && hops < MAX_HOPS; hops++, segment -= back) {
        if (!hotspot_read(jvm, heap->map + segment, &back, 1) || back == FREE || back > segment)
            break;
        if (back == 0)
            return heap->start + (segment << heap->segment_bits);
    }
    return 0;
}

/* The start of a block, with its blob's header, read in one piece. */
typedef struct Header {
    const Hotspot *jvm;
    uint8_t bytes[HEADER_BYTES];
} Header;

static uint64_t header_at(const Header *header, uint64_t offset, size_t size) {
    uint64_t number = 0;

    if (offset + size <= HEADER_BYTES)
        memcpy(&number, header->bytes + offset, size);
    return number;
}

static uint64_t blob_word(const Header *header, VmField field) {
    const uint64_t *layout = header->jvm->layout;

    return header_at(header, layout[SIZE_OF_BLOCK] + layout[field], sizeof(uint64_t));
}

static uint32_t blob_int(const Header *header, VmField field) {
    return (uint32_t)blob_word(header, field);
}

static bool read_header(const Hotspot *jvm, uint64_t blob, Header *ret) {
    ret->jvm = jvm;
    return hotspot_read(jvm, blob - jvm->layout[SIZE_OF_BLOCK], ret->bytes, sizeof(ret->bytes)) &&
           header_at(ret, jvm->layout[BLOCK_IS_USED], 1) == 1;
}

/* In a blob that is no nmethod, the place of the compilation's number holds code. */
static uint64_t stamp_of(const Header *header) {
    return hotspot_mix(hotspot_mix(blob_word(header, BLOB_NAME), blob_int(header, BLOB_SIZE)),
                       blob_int(header, NMETHOD_ID));
}

static uint64_t read_stamp(const Hotspot *jvm, uint64_t blob) {
    Header header;

    return read_header(jvm, blob, &header) ? stamp_of(&header) : 0;
}

static BlobKind kind_of(const char *name) {
    if (streq(name, "nmethod") || streq(name, "native nmethod"))
        return BLOB_COMPILED;
    if (streq(name, "I2C/C2I adapters"))
        return BLOB_ADAPTER;
    if (streq(name, "vtable chunks") || streq(name, "InlineCacheBuffer") ||
        streq(name, "MethodHandles adapters"))
        return BLOB_FRAMELESS;
    return BLOB_STUB;
}

static void describe_nmethod(const Header *header, Blob *blob) {
    blob->method = blob_word(header, NMETHOD_METHOD);
    blob->frame_complete = blob->code + blob_int(header, BLOB_FRAME_COMPLETE);
    blob->entry = blob_word(header, NMETHOD_ENTRY);
    blob->deopt_handlers[0] = blob_word(header, NMETHOD_DEOPT);
    blob->deopt_handlers[1] = blob_word(header, NMETHOD_DEOPT_HANDLE);
    blob->original_pc_offset = blob_int(header, NMETHOD_ORIGINAL_PC);
    blob->metadata = blob->address + blob_int(header, NMETHOD_METADATA);
    blob->scopes = blob_word(header, NMETHOD_SCOPES);
    blob->descs = blob->address + blob_int(header, NMETHOD_PCS);
    blob->descs_end = blob->address + blob_int(header, NMETHOD_PCS_END);
}

static bool read_blob(const Hotspot *jvm, uint64_t address, const Tenancy *before, Blob *ret) {
    Header header;

    if (!read_header(jvm, address, &header))
        return false;

    uint64_t end = address + blob_int(&header, BLOB_SIZE);
    uint64_t frame_words = blob_int(&header, BLOB_FRAME_WORDS);
    *ret = (Blob){address,
                  tenancy_begin(jvm, stamp_of(&header), before),
                  kind_of(read_label(jvm, blob_word(&header, BLOB_NAME)).text),
                  blob_word(&header, BLOB_CODE),
                  blob_word(&header, BLOB_CODE_END),
                  frame_words < MAX_FRAME_WORDS ? frame_words * WORD_BYTES : 0};
    if (ret->kind == BLOB_COMPILED)
        describe_nmethod(&header, ret);
    return end - address < MAX_BLOB_BYTES && address < ret->code && ret->code < ret->code_end &&
           ret->code_end <= end && ret->descs <= ret->descs_end && ret->descs_end <= end;
}

static Blob *add_blob(Hotspot *jvm, uint64_t address, Blob *old) {
    _cleanup_free_ Blob *blob = hotspot_has_room(jvm) ? malloc(sizeof(*blob)) : NULL;

    if (!blob || ARRAY_RESERVE(&jvm->old_blobs, 1) < 0 ||
        !read_blob(jvm, address, old ? &old->tenancy : NULL, blob))
        return NULL;

    if (old) {
        HASH_DEL(jvm->blobs, old);
        jvm->old_blobs.items[jvm->old_blobs.count++] = old;
    }
    HASH_ADD(hh, jvm->blobs, address, sizeof(blob->address), blob);
    jvm->cached_bytes += sizeof(*blob);
    return HASH_WAS_ADDED(blob) ? TAKE_PTR(blob) : NULL;
}

bool hotspot_blob_is_current(const Hotspot *jvm, Blob *blob) {
    return tenancy_lasts(jvm, &blob->tenancy, blob->address, read_stamp) &&
           tenancy_has_begun(jvm, &blob->tenancy);
}

Blob *hotspot_blob(Hotspot *jvm, uint64_t pc) {
    uint64_t block = find_block(jvm, pc), address = block + jvm->layout[SIZE_OF_BLOCK];
    if (!block)
        return NULL;

    /* More of it is about to be read, so it must be there now, and not only have been. */
    Blob *blob = HASH_GET(jvm->blobs, address, &address);
    if (!blob || read_stamp(jvm, address) != blob->tenancy.stamp || blob->tenancy.has_ended)
        blob = add_blob(jvm, address, blob);
    return blob && blob->code <= pc && pc <= blob->code_end &&
                   tenancy_has_begun(jvm, &blob->tenancy)
               ? blob
               : NULL;
}

void hotspot_forget_blobs(Hotspot *jvm) {
    HASH_FREE(jvm->blobs);
    ARRAY_FOREACH(old, &jvm->old_blobs)
        free(*old);
    array_clear(&jvm->old_blobs);
}

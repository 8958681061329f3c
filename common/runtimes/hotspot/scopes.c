/*
 * Which methods compiled code is in. At each call and each poll for a safepoint, a PcDesc leads to
 * a chain of scopes: the inlined methods, each with its bytecode index. Between those places the
 * JVM knows nothing, and the next PcDesc may be of quite another method. So a thread that was
 * interrupted there gets only the methods that the PcDescs around it have in common, or those of
 * the loop that it is in.
 */
#include "common/runtimes/hotspot/internal.h"

enum { MAX_SCOPES = 128 };

typedef struct Scope {
    uint32_t method; /* An index from 1 into the nmethod's metadata. */
    uint32_t bci;
} Scope;

/* The bytecode index of a frame whose line is unknown. */
#define NO_BCI UINT32_MAX

typedef struct Scopes {
    Scope items[MAX_SCOPES]; /* Outermost first. */
    size_t count;
} Scopes;

static size_t count_descs(const Blob *blob) {
    return (blob->descs_end - blob->descs) / sizeof(PcDesc);
}

static PcDesc read_desc(const Hotspot *jvm, const Blob *blob, size_t index) {
    PcDesc desc = {0};

    if (index < count_descs(blob))
        hotspot_read(jvm, blob->descs + index * sizeof(desc), &desc, sizeof(desc));
    return desc;
}

/* The index of the first that is for `pc`, or for a later place. */
static size_t find_desc(const Hotspot *jvm, const Blob *blob, uint64_t pc) {
    size_t low = 0;

    for (size_t high = count_descs(blob); low < high;) {
        size_t middle = low + (high - low) / 2;

        if (read_desc(jvm, blob, middle).pc_offset < (int64_t)(pc - blob->code))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_for(const Blob *blob, PcDesc desc, uint64_t pc) {
    return desc.scope_offset && desc.pc_offset == (int64_t)(pc - blob->code);
}

/* A scope begins with its caller's offset, its method, and 1 more than its bytecode index. */
static void read_scopes(const Hotspot *jvm, const Blob *blob, PcDesc desc, Scopes *ret) {
    Scope inward[MAX_SCOPES];
    size_t count = 0;

    ret->count = 0;
    for (uint32_t offset = desc.scope_offset; offset; count++) {
        uint8_t bytes[16];
        Cursor stream = cursor_over((Bytes){bytes, sizeof(bytes)});

        if (count == MAX_SCOPES || !hotspot_read(jvm, blob->scopes + offset, bytes, sizeof(bytes)))
            return;
        offset = hotspot_unpack(jvm, &stream);
        inward[count].method = hotspot_unpack(jvm, &stream);
        inward[count].bci = hotspot_unpack(jvm, &stream);

        /* A synchronized method takes its lock just before its first bytecode. */
        inward[count].bci -= inward[count].bci > 0;
    }
    while (count > 0)
        ret->items[ret->count++] = inward[--count];
}

static const JavaMethod *method_of(Hotspot *jvm, const Blob *blob, Scope scope) {
    uint64_t address;

    hotspot_read(jvm, blob->metadata + (scope.method - UINT64_C(1)) * WORD_BYTES, &address,
                 sizeof(address));
    return scope.method ? hotspot_method(jvm, address) : NULL;
}

/* Two places in one method share that method, but nothing that either has inlined. */
static void keep_common(Hotspot *jvm, const Blob *blob, Scopes *scopes, const Scopes *other) {
    size_t count = 0;

    while (count < MIN(scopes->count, other->count) &&
           scopes->items[count].method == other->items[count].method) {
        Scope *scope = &scopes->items[count];
        uint32_t other_bci = other->items[count++].bci;

        if (scope->bci != other_bci) {
            const JavaMethod *method = method_of(jvm, blob, *scope);

            if (!method ||
                java_method_line(method, scope->bci) != java_method_line(method, other_bci))
                scope->bci = NO_BCI;
            break;
        }
    }
    scopes->count = count;
}

/* `next` is the index of the first PcDesc that is not before `pc`. */
static void find_sure_scopes(Hotspot *jvm, const Blob *blob, uint64_t pc, size_t next,
                             Scopes *scopes) {
    Polls polls = hotspot_find_loops(jvm, blob, pc);
    Scopes other;

    read_scopes(jvm, blob, read_desc(jvm, blob, next), scopes);
    read_scopes(jvm, blob, read_desc(jvm, blob, next - 1), &other);
    keep_common(jvm, blob, scopes, &other);

    for (size_t i = 0; i < polls.count; i++) {
        PcDesc desc = read_desc(jvm, blob, find_desc(jvm, blob, polls.items[i]));

        read_scopes(jvm, blob, is_for(blob, desc, polls.items[i]) ? desc : (PcDesc){0}, &other);
        if (other.count > scopes->count || (other.count > 0 && other.count == scopes->count &&
                                            scopes->items[other.count - 1].bci == NO_BCI))
            *scopes = other;
    }
}

int hotspot_find_scopes(Hotspot *jvm, const Blob *blob, uint64_t pc, JavaFrames *frames) {
    size_t index = find_desc(jvm, blob, pc);
    PcDesc desc = read_desc(jvm, blob, index);
    bool is_exact = is_for(blob, desc, pc);
    Scopes scopes;

    /* There is none for the call of a stub that never stops for a safepoint, as to copy arrays. */
    if (is_exact)
        read_scopes(jvm, blob, desc, &scopes);
    else
        find_sure_scopes(jvm, blob, pc, index, &scopes);

    for (size_t i = scopes.count; i-- > 0;) {
        const JavaMethod *method = method_of(jvm, blob, scopes.items[i]);
        JavaFrame frame = {method, method ? java_method_line(method, scopes.items[i].bci) : 0};

        if (ARRAY_PUSH(frames, frame) < 0)
            return -ENOMEM;
    }
    return is_exact && scopes.count > 0;
}

/*
 * What holds at one address of a blob, worked out once. The JVM keeps no unwind tables, but its
 * prologues and epilogues have few forms, which are told apart by their instructions.
 */
#include "common/runtimes/hotspot/internal.h"

enum { BYTES_BEFORE = 16, BYTES_AFTER = 8 };

typedef struct Surroundings {
    uint8_t bytes[BYTES_BEFORE + BYTES_AFTER];
} Surroundings;

/* Whether these bytes lie at this distance from the instruction. */
#define HAS(near, distance, code) \
    (memcmp((near)->bytes + BYTES_BEFORE + (distance), code, sizeof(code) - 1) == 0)

#define PUSH_BP "\x55"
#define POP_BP "\x5d"
#define LEAVE "\xc9"
#define RET "\xc3"
#define JUMP "\xe9"
#define MOVE_SP_TO_BP "\x48\x8b\xec"
#define TOUCH_STACK "\x89\x84\x24"    /* mov [rsp - n], eax */
#define POLL_AT_RETURN "\x49\x3b\xa7" /* cmp rsp, [r15 + n], in 7 bytes */
#define JUMP_IF_ABOVE "\x0f\x87"

static bool lowers_sp(const Surroundings *near) {
    return HAS(near, 0, "\x48\x83\xec") || HAS(near, 0, "\x48\x81\xec");
}

/* mov [rsp + n], rbp */
static bool stores_bp(const Surroundings *near) {
    return HAS(near, 0, "\x48\x89\x6c\x24") || HAS(near, 0, "\x48\x89\xac\x24");
}

/* Code pushes rbp and then lowers rsp, or lowers rsp at its very entry and then stores rbp. */
static FrameShape shape_in_prologue(const Surroundings *near) {
    if (HAS(near, 0, TOUCH_STACK) || HAS(near, 0, PUSH_BP))
        return SHAPE_RETURN_ADDRESS;
    if (HAS(near, -1, PUSH_BP) || (lowers_sp(near) && HAS(near, -4, PUSH_BP MOVE_SP_TO_BP)))
        return SHAPE_SAVED_BP;
    if (lowers_sp(near))
        return SHAPE_RETURN_ADDRESS;
    return stores_bp(near) ? SHAPE_BP_UNSAVED : SHAPE_WHOLE;
}

/* After `leave`, a native method's wrapper compares [r15 + 8] with 0, to test for an exception. */
static bool ends_wrapper(const Surroundings *near) {
    return HAS(near, -1, LEAVE "\x49\x81\x7f") || HAS(near, -9, LEAVE "\x49\x81\x7f") ||
           HAS(near, -1, LEAVE "\x49\x83\x7f") || HAS(near, -6, LEAVE "\x49\x83\x7f");
}

static FrameShape shape_in_body(const Surroundings *near) {
    if (HAS(near, 0, POP_BP))
        return SHAPE_SAVED_BP;
    if (HAS(near, 0, RET) || HAS(near, 0, POLL_AT_RETURN) || HAS(near, -1, POP_BP JUMP) ||
        (HAS(near, -7, POLL_AT_RETURN) && HAS(near, 0, JUMP_IF_ABOVE)) || ends_wrapper(near))
        return SHAPE_RETURN_ADDRESS;
    return SHAPE_WHOLE;
}

static FrameShape shape_of_nmethod(const Blob *blob, uint64_t pc, const Surroundings *near) {
    if (blob->frame_bytes == 0 || pc <= blob->entry)
        return SHAPE_RETURN_ADDRESS;
    return pc < blob->frame_complete ? shape_in_prologue(near) : shape_in_body(near);
}

static FrameShape shape_of_stub(const Surroundings *near) {
    if (HAS(near, 0, PUSH_BP MOVE_SP_TO_BP) || HAS(near, 0, RET))
        return SHAPE_RETURN_ADDRESS;
    return HAS(near, -1, PUSH_BP MOVE_SP_TO_BP) || HAS(near, 0, POP_BP RET) ? SHAPE_SAVED_BP
                                                                            : SHAPE_WHOLE;
}

/* A direct call, or one through a register. */
static bool follows_call(const Surroundings *near) {
    return HAS(near, -5, "\xe8") ||
           (HAS(near, -2, "\xff") && (near->bytes[BYTES_BEFORE - 1] & 0xf8) == 0xd0);
}

static int describe(Hotspot *jvm, uint64_t pc, bool interrupted, CodeSite *site) {
    const Blob *blob = site->blob;
    Surroundings near;
    int r = 0;

    hotspot_read(jvm, pc - BYTES_BEFORE, near.bytes, sizeof(near.bytes));
    site->frames.count = 0;
    site->shape = !interrupted                  ? SHAPE_WHOLE
                  : blob->kind == BLOB_COMPILED ? shape_of_nmethod(blob, pc, &near)
                                                : shape_of_stub(&near);
    if (blob->kind == BLOB_COMPILED && site->shape == SHAPE_WHOLE)
        r = hotspot_find_scopes(jvm, blob, pc, &site->frames);

    /* An nmethod with no frame only links the call of a method handle, and is no method of Java's.
     */
    if (blob->kind == BLOB_COMPILED && blob->frame_bytes && r >= 0 && site->frames.count == 0)
        r = ARRAY_PUSH(&site->frames, (JavaFrame){hotspot_method(jvm, blob->method)});

    site->follows_call = r > 0 || follows_call(&near);
    jvm->cached_bytes += sizeof(*site) + site->frames.capacity * sizeof(JavaFrame);
    return r;
}

const CodeSite *hotspot_site(Hotspot *jvm, uint64_t pc, bool interrupted) {
    uint64_t key = 2 * pc + interrupted;
    CodeSite *site = HASH_GET(jvm->sites, key, &key);

    /* A method that was in doubt for one stack may be certain for the next. */
    if (site && site->blob && hotspot_blob_is_current(jvm, site->blob) &&
        !ARRAY_FIND(frame, &site->frames, !frame->method))
        return site;

    Blob *blob = hotspot_has_room(jvm) ? hotspot_blob(jvm, pc) : NULL;
    if (!blob || !(site = site ?: HASH_NEW(jvm->sites, key, &key)))
        return NULL;

    site->blob = blob;
    if (describe(jvm, pc, interrupted, site) < 0)
        site->blob = NULL;
    return site->blob ? site : NULL;
}

void hotspot_forget_sites(Hotspot *jvm) {
    for (CodeSite *site = jvm->sites; site; site = site->hh.next)
        array_clear(&site->frames);
    HASH_FREE(jvm->sites);
}

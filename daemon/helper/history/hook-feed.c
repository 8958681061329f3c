#include "daemon/helper/history/hook-feed.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "common/text.h"

enum { MAX_CPUS = 8192, MAX_STACK_BYTES = 1024 * 1024 };

void assemblies_clear(Assemblies *assemblies) {
    ARRAY_FOREACH(assembly, assemblies)
        raw_stack_clear(&assembly->stack);
    array_clear(assemblies);
}

static void start_over(Assembly *assembly, HookHead head) {
    RawStack *stack = &assembly->stack;

    assembly->head = head;
    stack->known = 0;
    stack->object_is_socket = false;
    stack->bytes.count = stack->callers.count = stack->object.count = 0;
    stack->runtime.items.count = stack->runtime.excerpts.count = 0;
}

static Assembly *assembly_for(Assemblies *assemblies, HookHead head) {
    while (assemblies->count <= head.cpu)
        if (head.cpu >= MAX_CPUS || ARRAY_PUSH(assemblies, (Assembly){0}) < 0)
            return NULL;

    Assembly *assembly = &assemblies->items[head.cpu];
    if (assembly->head.session != head.session || assembly->head.tid != head.tid)
        start_over(assembly, head);
    return assembly;
}

/* A page that was not in memory counts as zeros, which end the unwinding if it needs them. */
static void add_piece(RawStack *stack, uint32_t kind, Cursor *record) {
    uint32_t offset = cursor_u32(record);
    Bytes piece = cursor_bytes(record, cursor_u32(record));
    Buffer *bytes = &stack->bytes;

    if (kind == HOOK_CALLCHAIN && piece.size > WORD_BYTES) {
        stack->callers.count = 0;
        buffer_append(&stack->callers, piece.data + WORD_BYTES, piece.size - WORD_BYTES);
    } else if (kind == HOOK_RUNTIME && offset == stack->runtime.items.count &&
               offset < MAX_STACK_BYTES) {
        buffer_append(&stack->runtime.items, piece.data, piece.size);
    } else if (kind == HOOK_STACK && offset >= bytes->count && offset < MAX_STACK_BYTES &&
               ARRAY_RESERVE(bytes, offset - bytes->count + 1) >= 0) {
        memset(bytes->items + bytes->count, 0, offset - bytes->count);
        bytes->count = offset;
        buffer_append(bytes, piece.data, piece.size);
    }
}

/* As ss(8) and /proc/PID/fd would name it. */
static char *name_object(const HookObject *object, const char *path) {
    const char *protocol = object->protocol == IPPROTO_TCP   ? "tcp"
                           : object->protocol == IPPROTO_UDP ? "udp"
                                                             : "ip";
    char address[INET6_ADDRSTRLEN];

    if (S_ISFIFO(object->mode) && !strchr(path + !!*path, '/'))
        return text_format("pipe:[%" PRIu64 "]", (uint64_t)object->inode);
    if (skip_prefix(path, "/[") && streq(strchrnul(path, ']'), "] (deleted)") &&
        !strchr(path + 1, '/'))
        return text_format("anon_inode:%.*s", (int)strcspn(path, "]"), path + 1);
    if (!S_ISSOCK(object->mode))
        return strdup(path);
    if (!object->peer_port ||
        !inet_ntop(object->family, object->peer_address, address, sizeof(address)))
        return text_format("socket:[%" PRIu64 "]", (uint64_t)object->inode);
    return text_format(object->family == AF_INET ? "%s %s:%u" : "%s [%s]:%u", protocol, address,
                       ntohs(object->peer_port));
}

static void add_object(RawStack *stack, Bytes record) {
    Cursor cursor = cursor_over(record);
    HookObject object;

    cursor_read(&cursor, &object, sizeof(object));
    _cleanup_free_ char *name = name_object(&object, cursor_string(&cursor));
    stack->object.count = 0;
    stack->object_is_socket = S_ISSOCK(object.mode);
    if (name)
        buffer_append(&stack->object, name, strlen(name) + 1);
}

void hook_feed_take(Assemblies *assemblies, ProcessHistory *processes, Bytes bytes) {
    Cursor cursor = cursor_over(bytes);
    HookRecord record;

    cursor_read(&cursor, &record.head, sizeof(record.head));
    ProcessHistory *process = HASH_GET(processes, key, &(uint64_t){record.head.session});
    if (!process || !process->settings.hooked || record.head.kind >= HOOK_KINDS)
        return;
    if (process->settings.awaits_past) {
        if (process->held_back.count < process->settings.memory_bytes / 4)
            hook_records_append(&process->held_back, bytes);
        return;
    }

    /* These can come between a stack and its event. */
    if (record.head.kind > HOOK_MARK) {
        bytes_read_versioned(bytes, &record, sizeof(record));
        process_take(process, &record, NULL);
        return;
    }

    Assembly *assembly = assembly_for(assemblies, record.head);
    if (!assembly)
        return;

    RawStack *stack = &assembly->stack;
    if (record.head.kind == HOOK_REGISTERS) {
        start_over(assembly, record.head);
        cursor_read(&cursor, stack->registers, sizeof(stack->registers));
        stack->known = REGISTER_BIT(STACK_REGISTERS) - 1;
    } else if (record.head.kind == HOOK_EXCERPT) {
        if (stack->runtime.excerpts.count < MAX_STACK_BYTES)
            hook_records_append(&stack->runtime.excerpts, bytes);
    } else if (record.head.kind <= HOOK_CALLCHAIN) {
        add_piece(stack, record.head.kind, &cursor);
    } else if (record.head.kind == HOOK_OBJECT) {
        add_object(stack, bytes);
    } else {
        bytes_read_versioned(bytes, &record, sizeof(record));
        if (record.head.kind != HOOK_MARK && !(record.event.flags & EVENT_HAS_STACK))
            stack->known = 0;
        if (!(record.event.flags & EVENT_HAS_OBJECT))
            stack->object.count = 0;
        process_take(process, &record, stack);
        start_over(assembly, record.head);
    }
}

#include "daemon/worker/message.h"

#include <limits.h>
#include <poll.h>
#include <sys/socket.h>

#include "common/clock.h"
#include "common/text.h"

#define MESSAGE_MAX_BYTES (16 * MIB)

static const char *const operation_names[] = {
    "assume",      "enter",       "useRoot",      "listMappings", "openImage",
    "readImage",   "readSleeper", "findFunction", "openTmp",      "openPerfMap",
    "readPerfMap", "readPages",   "openTrail",    "findProbes",   "findNearNames",
    "checkSites",  "seeWait",     "readWord",     "runCommand",   NULL,
};

// clang-format off
static const Schema mapping_schema = SCHEMA(Mapping,
    HEX_FIELD(Mapping, start, "start"),
    HEX_FIELD(Mapping, end, "end"),
    HEX_FIELD(Mapping, offset, "offset"),
    HEX_FIELD(Mapping, device, "device"),
    HEX_FIELD(Mapping, inode, "inode"),
    HEX_FIELD(Mapping, generation, "generation"),
    FIELD(Mapping, shared, "shared"),
    FIELD_AS(Mapping, path, "path", FIELD_PATH));

static const Schema identity_schema = SCHEMA(FileIdentity,
    HEX_FIELD(FileIdentity, device, "device"),
    HEX_FIELD(FileIdentity, inode, "inode"),
    HEX_FIELD(FileIdentity, size, "size"),
    HEX_FIELD(FileIdentity, modified_ns, "modifiedNs"));

static const Schema message_schema = SCHEMA(Message,
    ENUM_FIELD(Message, operation, "operation", operation_names),
    FIELD(Message, code, "code", .optional = true),
    FIELD(Message, text, "text", .optional = true),
    OBJECT_FIELD(Message, credentials, "credentials", credentials_schema, .optional = true),
    OBJECT_FIELD(Message, mapping, "mapping", mapping_schema, .optional = true),
    OBJECTS_FIELD(Message, mappings, "mappings", mapping_schema),
    OBJECT_FIELD(Message, identity, "identity", identity_schema, .optional = true),
    FIELD(Message, tid, "tid", .optional = true),
    FIELD(Message, uid, "uid", .optional = true),
    HEX_FIELD(Message, offset, "offset", .optional = true),
    HEX_FIELD(Message, size, "size", .optional = true),
    FIELD(Message, is_program, "isProgram", .optional = true),
    FIELD(Message, version, "version", .optional = true),
    FIELD(Message, flag, "flag", .optional = true),
    FIELD_AS(Message, arguments, "arguments", FIELD_PATH, .array = true),
    FIELD_AS(Message, environment, "environment", FIELD_PATH, .array = true),
    HEX_FIELD(Message, ip, "ip", .optional = true),
    HEX_FIELD(Message, sp, "sp", .optional = true));
// clang-format on

typedef struct Header {
    uint32_t json_bytes;
    uint32_t payload_bytes;
} Header;

typedef union Rights {
    struct cmsghdr header;
    uint8_t space[CMSG_SPACE(sizeof(int))];
} Rights;

void mappings_clear(Mappings *mappings) {
    ARRAY_FOREACH(mapping, mappings)
        free(mapping->path);
    array_clear(mappings);
}

bool mapping_is_generated(const Mapping *mapping) {
    const char *path = mapping->path;

    if (skip_prefix(path, "/SYSV") || skip_prefix(path, "/memfd:") ||
        skip_prefix(path, "[anon_shmem:") || streq(path, "/dev/zero (deleted)"))
        return mapping->shared;
    return mapping->inode == 0 ? !streq(path, "[vdso]") : streq(path, "/anon_hugepage (deleted)");
}

bool mapping_is_named(const Mapping *mapping, const char *name) {
    const char *rest =
        skip_prefix(strchr(name, '/') ? mapping->path : path_basename(mapping->path), name);

    return mapping->inode && rest && (!*rest || strchr(".- ", *rest));
}

void message_clear(Message *message) {
    if (message->has_fd)
        closep(&message->fd);
    array_clear(&message->payload);
    schema_clear(&message_schema, message);
}

int message_send(int socket_fd, const Message *message) {
    _cleanup_json_ json_object *json = schema_write(&message_schema, message);
    const char *text = json ? json_to_line(json) : NULL;
    if (!text)
        return -ENOMEM;

    Header header = {(uint32_t)strlen(text), (uint32_t)message->payload.count};
    struct iovec parts[] = {
        {&header, sizeof(header)},
        {(void *)text, header.json_bytes},
        {message->payload.items, header.payload_bytes},
    };
    struct msghdr packet = {.msg_iov = parts, .msg_iovlen = ELEMENTSOF(parts)};
    Rights rights = {.space = {0}};

    if (message->has_fd) {
        rights.header = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(&rights.header), &message->fd, sizeof(int));
        packet.msg_control = &rights;
        packet.msg_controllen = sizeof(rights);
    }

    /* On a blocking socket, only a timeout or a stop signal makes a write short. */
    ssize_t n = TEMP_FAILURE_RETRY(sendmsg(socket_fd, &packet, MSG_NOSIGNAL));
    if (n < 0)
        return errno == EAGAIN ? -ETIMEDOUT : negative_errno();
    return (size_t)n == sizeof(header) + header.json_bytes + header.payload_bytes ? 0 : -ETIMEDOUT;
}

static int await_input(int socket_fd, uint64_t deadline_ns) {
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    uint64_t left_ms = deadline_ns > now ? (deadline_ns - now) / NS_PER_MS + 1 : 0;
    struct pollfd input = {.fd = socket_fd, .events = POLLIN};

    long ready = TEMP_FAILURE_RETRY(poll(&input, 1, left_ms > INT_MAX ? -1 : (int)left_ms));
    if (ready < 0)
        return negative_errno();
    return ready ? 0 : -ETIMEDOUT;
}

/* Takes a descriptor only if `ret_fd` is given. The kernel discards any that finds no room. */
static int receive_exactly(int socket_fd, uint64_t deadline_ns, void *data, size_t size,
                           int *ret_fd) {
    for (size_t done = 0; done < size;) {
        Rights rights;
        struct msghdr packet = {
            .msg_iov = &(struct iovec){(char *)data + done, size - done},
            .msg_iovlen = 1,
            .msg_control = &rights,
            .msg_controllen = ret_fd && done == 0 ? CMSG_LEN(sizeof(int)) : 0,
        };

        int r = await_input(socket_fd, deadline_ns);
        if (r < 0)
            return r;

        ssize_t n = TEMP_FAILURE_RETRY(recvmsg(socket_fd, &packet, MSG_CMSG_CLOEXEC));
        if (n <= 0)
            return -EPIPE;
        if (ret_fd && packet.msg_controllen >= CMSG_LEN(sizeof(int)))
            memcpy(ret_fd, CMSG_DATA(&rights.header), sizeof(int));
        done += (size_t)n;
    }
    return 0;
}

static int receive_buffer(int socket_fd, uint64_t deadline_ns, size_t size, Buffer *buffer) {
    if (size > MESSAGE_MAX_BYTES)
        return -EMSGSIZE;
    if (ARRAY_RESERVE(buffer, size) < 0)
        return -ENOMEM;

    buffer->count = size;
    return receive_exactly(socket_fd, deadline_ns, buffer->items, size, NULL);
}

int message_receive(int socket_fd, uint64_t deadline_ns, Message *ret) {
    _cleanup_(array_clear) Buffer text = {0}, payload = {0};
    _cleanup_json_ json_object *json = NULL;
    _cleanup_close_ int fd = -1;
    Header header;
    Error error;

    int r = receive_exactly(socket_fd, deadline_ns, &header, sizeof(header), &fd);
    if (r >= 0)
        r = receive_buffer(socket_fd, deadline_ns, header.json_bytes, &text);
    if (r >= 0)
        r = receive_buffer(socket_fd, deadline_ns, header.payload_bytes, &payload);
    if (r >= 0)
        r = json_parse_object(buffer_bytes(&text), &json, &error);
    if (r >= 0)
        r = schema_read(&message_schema, json, UNKNOWN_KEYS_REFUSED, ret, &error);
    if (r < 0)
        return r;

    ret->has_fd = fd >= 0;
    ret->fd = TAKE_FD(fd);
    ret->payload = TAKE_STRUCT(payload);
    return 0;
}

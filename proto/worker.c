#include "proto/worker.h"

#include <poll.h>
#include <sys/socket.h>

#define MESSAGE_MAX_BYTES (16 * MIB)

typedef struct Header {
    int32_t code;
    uint32_t body_bytes;
    uint32_t attached_bytes;
} Header;

typedef union Rights {
    struct cmsghdr header;
    uint8_t space[CMSG_SPACE(sizeof(int))];
} Rights;

void attachment_clear(Attachment *attachment) {
    closep(&attachment->fd);
    array_clear(&attachment->bytes);
}

void message_clear(Message *message) {
    array_clear(&message->body);
    attachment_clear(&message->with);
}

int message_send(int socket_fd, int32_t code, Bytes body, const Attachment *with) {
    Header header = {code, (uint32_t)body.size, (uint32_t)with->bytes.count};
    struct iovec parts[] = {
        {&header, sizeof(header)},
        {(void *)body.data, body.size},
        {with->bytes.items, with->bytes.count},
    };
    struct msghdr packet = {.msg_iov = parts, .msg_iovlen = ELEMENTSOF(parts)};
    Rights rights = {.space = {0}};

    if (with->fd >= 0) {
        rights.header = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(&rights.header), &with->fd, sizeof(int));
        packet.msg_control = &rights;
        packet.msg_controllen = sizeof(rights);
    }

    /* On a blocking socket, only a timeout or a stop signal makes a write short. */
    ssize_t n = TEMP_FAILURE_RETRY(sendmsg(socket_fd, &packet, MSG_NOSIGNAL));
    if (n < 0)
        return errno == EAGAIN ? -ETIMEDOUT : negative_errno();
    return (size_t)n == sizeof(header) + body.size + with->bytes.count ? 0 : -ETIMEDOUT;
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
    Header header = {0};

    int r = receive_exactly(socket_fd, deadline_ns, &header, sizeof(header), &ret->with.fd);
    ret->code = header.code;
    if (r >= 0)
        r = receive_buffer(socket_fd, deadline_ns, header.body_bytes, &ret->body);
    return r < 0 ? r
                 : receive_buffer(socket_fd, deadline_ns, header.attached_bytes, &ret->with.bytes);
}

void mapped_range_from(const Mapping *mapping, MappedRange *ret) {
    *ret = (MappedRange){mapping->start, mapping->end,        mapping->offset, mapping->device,
                         mapping->inode, mapping->generation, mapping->shared, mapping->writable};
    snprintf(ret->path, sizeof(ret->path), "%s", mapping->path);
}

Mapping mapping_from_range(const MappedRange *range) {
    return (Mapping){range->start,        range->end,         range->offset,
                     range->device,       range->inode,       range->generation,
                     (char *)range->path, range->shared != 0, range->writable != 0};
}

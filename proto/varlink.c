#include "proto/varlink.h"

#include <sys/socket.h>

#include "common/quantity.h"
#include "common/text.h"
#include "proto/descriptions.h"

const char service_description[] = SERVICE_DESCRIPTION;

// clang-format off
const Schema envelope_schema = SCHEMA(Envelope,
    FIELD(Envelope, method, "method"),
    FIELD(Envelope, more, "more", .optional = true),
    FIELD(Envelope, oneway, "oneway", .optional = true),
    FIELD(Envelope, upgrade, "upgrade", .optional = true));
// clang-format on

ssize_t varlink_inbox_fill(VarlinkInbox *inbox, int fd) {
    Buffer *bytes = &inbox->bytes;

    if (ARRAY_RESERVE(bytes, 4 * KIB) < 0)
        return -ENOMEM;

    ssize_t n =
        TEMP_FAILURE_RETRY(read(fd, bytes->items + bytes->count, bytes->capacity - bytes->count));
    if (n < 0)
        return negative_errno();

    bytes->count += (size_t)n;
    return n;
}

int varlink_inbox_take(VarlinkInbox *inbox, size_t limit, json_object **ret, Error *error) {
    Buffer *bytes = &inbox->bytes;

    if (bytes->count == 0)
        return 0;

    inbox->searched +=
        strnlen((char *)bytes->items + inbox->searched, bytes->count - inbox->searched);
    if (inbox->searched > limit)
        return error_set(error, -EMSGSIZE, "the message is over the limit of %s",
                         format_size(limit).text);
    if (inbox->searched == bytes->count)
        return 0;

    size_t length = TAKE(inbox->searched, 0);
    int r = json_parse_nested((Bytes){bytes->items, length}, inbox->max_depth ?: JSON_MAX_DEPTH,
                              ret, error);
    ARRAY_REMOVE(bytes, 0, length + 1);
    return r < 0 ? error_set(error, r, "malformed message: %s", error->text) : 1;
}

int varlink_append(Buffer *out, json_object *message) {
    const char *text = message ? json_to_line(message) : NULL;

    return text ? buffer_append(out, text, strlen(text) + 1) : -ENOMEM;
}

int unix_address(const char *path, struct sockaddr_un *ret, Error *error) {
    *ret = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof(ret->sun_path))
        return error_set(error, -ENAMETOOLONG,
                         "a socket's path can have at most %zu bytes, and this is longer: %s",
                         sizeof(ret->sun_path) - 1, path);
    memcpy(ret->sun_path, path, strlen(path));
    return 0;
}

char *user_socket_path(void) {
    const char *runtime = getenv("XDG_RUNTIME_DIR");

    return runtime && *runtime ? text_format("%s/pttrace/control.sock", runtime) : NULL;
}

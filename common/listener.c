#include "common/listener.h"

#include <netdb.h>

#include "common/quantity.h"
#include "common/text.h"

DEFINE_CLEANUP(struct addrinfo *, freeaddrinfo)

static int resolve(const char *text, struct addrinfo **ret, Error *error) {
    static const struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    const char *colon = strrchr(text, ':'), *port = colon ? colon + 1 : text;
    size_t length = colon ? (size_t)(colon - text) : 0;
    uint64_t number;

    if (parse_number(port, 0, UINT16_MAX, &number, error) < 0 || (colon && length == 0))
        return error_set(error, -EINVAL,
                         "cannot listen on '%s': give an address and a port up to 65535, such as "
                         "127.0.0.1:9779",
                         text);

    bool bracketed = length >= 2 && text[0] == '[' && text[length - 1] == ']';
    _cleanup_free_ char *host = bracketed ? strndup(text + 1, length - 2) : strndup(text, length);
    if (!host)
        return error_oom(error);

    bool usual = !colon || streq(host, "localhost");
    int r = getaddrinfo(usual ? "127.0.0.1" : host, port, &hints, ret);
    return r ? error_set(error, -EINVAL, "cannot listen on '%s': %s", text, gai_strerror(r)) : 0;
}

int listener_open(const char *text, Listener *ret, Error *error) {
    _cleanup_(freeaddrinfop) struct addrinfo *found = NULL;
    char host[64], port[8];

    int r = resolve(text, &found, error);
    if (r < 0)
        return r;

    _cleanup_close_ int fd =
        socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, found->ai_addr, &found->ai_addrlen) < 0 ||
        getnameinfo(found->ai_addr, found->ai_addrlen, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return error_set_errno(error, negative_errno(), "cannot listen on %s", text);

    *ret = (Listener){TAKE_FD(fd), skip_prefix(host, "127.") || streq(host, "::1")};
    snprintf(ret->address, sizeof(ret->address), found->ai_family == AF_INET6 ? "[%s]:%s" : "%s:%s",
             host, port);
    return 0;
}

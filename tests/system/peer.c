#include "tests/system/peer.h"

#include <sys/socket.h>

#include "common/io.h"
#include "proto/varlink.h"

void hang_up(void *object) {
    Peer *peer = object;

    if (peer->replies)
        fclose(TAKE_PTR(peer->replies));
}

Peer *dial(void) {
    Peer *peer = at_teardown(free, malloc(sizeof(*peer)));
    struct sockaddr_un address;
    Error error;

    peer->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    peer->replies = fdopen(peer->fd, "r");
    at_teardown(hang_up, peer);
    cr_assert_geq(unix_address(scratch("control.sock"), &address, &error), 0);
    cr_assert_eq(connect(peer->fd, (struct sockaddr *)&address, sizeof(address)), 0);
    return peer;
}

void say(Peer *peer, const char *message) {
    cr_assert_geq(write_all(peer->fd, message, strlen(message) + 1), 0);
}

json_object *try_to_hear(Peer *peer) {
    _cleanup_free_ char *text = NULL;
    size_t capacity = 0;

    ssize_t n = getdelim(&text, &capacity, '\0', peer->replies);
    return n > 0 && text[n - 1] == '\0' ? parse_json(text) : NULL;
}

json_object *hear(Peer *peer) {
    json_object *reply = try_to_hear(peer);

    cr_assert(reply, "the daemon hung up");
    return reply;
}

json_object *ask(Peer *peer, const char *message) {
    say(peer, message);
    return hear(peer);
}

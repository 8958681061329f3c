/* What the descriptors of threads that are blocked now lead to, from the text that /proc has. */
#include <arpa/inet.h>

#include "common/io.h"
#include "common/text.h"
#include "daemon/history/domain.h"

#define MAX_TABLE_BYTES (64 * MIB)

static void read_link(int thread_fd, SleeperObject *object) {
    char path[32];

    snprintf(path, sizeof(path), "fd/%d", object->fd);
    ssize_t length = readlinkat(thread_fd, path, object->name, sizeof(object->name));
    object->name[length > 0 && (size_t)length < sizeof(object->name) ? length : 0] = '\0';
}

/* An epoll set stands for its member only if it has just one. */
static void look_into_epoll(int thread_fd, SleeperObject *object) {
    _cleanup_free_ char *info = NULL;
    char path[32];

    snprintf(path, sizeof(path), "fdinfo/%d", object->fd);
    const char *member =
        read_text_at(thread_fd, path, 4 * KIB, &info) < 0 ? NULL : strstr(info, "tfd:");
    object->fd =
        member && !strstr(member + 1, "tfd:") ? (int)strtol(member + strlen("tfd:"), NULL, 10) : -1;
    read_link(thread_fd, object);
}

typedef struct Socket {
    uint64_t inode;
    SleeperObject *object;
} Socket;

typedef ARRAY(Socket) Sockets;

static int compare_sockets(const void *a, const void *b) {
    return COMPARE(((const Socket *)a)->inode, ((const Socket *)b)->inode);
}

/* "0100007F:1538": each word of the address is written as a number of this machine's. */
static void name_peer(const char *protocol, char *peer, SleeperObject *object) {
    const char *digits = strsep(&peer, ":");
    unsigned long port = peer ? strtoul(peer, NULL, 16) : 0;
    size_t count = MIN(strlen(digits) / 8, 4);
    char text[INET6_ADDRSTRLEN];
    uint32_t words[4];

    for (size_t i = 0; i < count; i++) {
        char word[9] = "";

        words[i] = (uint32_t)strtoul(memcpy(word, digits + 8 * i, 8), NULL, 16);
    }
    if (port && (count == 1 || count == 4) &&
        inet_ntop(count == 1 ? AF_INET : AF_INET6, words, text, sizeof(text)))
        snprintf(object->name, sizeof(object->name), count == 1 ? "%.3s %s:%lu" : "%.3s [%s]:%lu",
                 protocol, text, port);
}

static void search_table(int thread_fd, const char *path, const Sockets *sockets) {
    enum { PEER_FIELD = 2, INODE_FIELD = 9 };
    _cleanup_free_ char *table = NULL;

    read_text_at(thread_fd, path, MAX_TABLE_BYTES, &table);
    for (char *rest = table, *line; (line = strsep(&rest, "\n"));) {
        char *fields[INODE_FIELD + 1] = {0}, *place;

        for (size_t i = 0; i < ELEMENTSOF(fields); i++)
            fields[i] = strtok_r(i == 0 ? line : NULL, " ", &place);

        Socket wanted = {fields[INODE_FIELD] ? strtoull(fields[INODE_FIELD], NULL, 10) : 0};
        for (size_t n = ARRAY_COUNT_UP_TO(sockets, inode, wanted.inode);
             n > 0 && sockets->items[n - 1].inode == wanted.inode; n--) {
            _cleanup_free_ char *peer = wanted.inode ? strdup(fields[PEER_FIELD]) : NULL;

            if (peer)
                name_peer(path + strlen("net/"), peer, sockets->items[n - 1].object);
        }
    }
}

void descriptors_name(const Target *target, SleeperObjects *objects) {
    static const char *const tables[] = {"net/tcp", "net/tcp6", "net/udp", "net/udp6"};
    _cleanup_close_ int thread_fd = target_open_live_thread(target);
    _cleanup_(array_clear) Sockets sockets = {0};

    ARRAY_FOREACH(object, objects) {
        read_link(thread_fd, object);
        if (streq(object->name, "anon_inode:[eventpoll]"))
            look_into_epoll(thread_fd, object);

        const char *inode = skip_prefix(object->name, "socket:[");
        if (inode)
            (void)ARRAY_PUSH(&sockets, (Socket){strtoull(inode, NULL, 10), object});
    }
    ARRAY_SORT(&sockets, compare_sockets);
    for (size_t i = 0; sockets.count > 0 && i < ELEMENTSOF(tables); i++)
        search_table(thread_fd, tables[i], &sockets);
}

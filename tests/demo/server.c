/*
 * A small threaded server for ./dev demo, and its client.
 *
 *     demo-server              listens on loopback, and prints its port
 *     demo-server PORT COUNT   sends it COUNT requests over each of a few connections
 */
#include <arpa/inet.h>
#include <err.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "client/runtime/pttrail.h"

#define STEP __attribute__((noinline))

enum {
    CONNECTIONS = 3,
    PRODUCTS = 4000,
    PAGE_BYTES = 32 * 1024,
    REQUESTS_BETWEEN_REBUILDS = 600,
    REBUILD_MS = 400,
};

static pthread_mutex_t catalog_lock = PTHREAD_MUTEX_INITIALIZER;
static uint32_t catalog[PRODUCTS];

/* Called millions of times for a few nanoseconds each, it would crowd all else out of the ring. */
PTTRAIL_SKIP static int compare_products(const void *a, const void *b) {
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

PTTRAIL_SKIP static long cpu_ms(void) {
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* The planted fault: slow on any machine, and done with the lock held. */
STEP static void rebuild_catalog(uint32_t seed) {
    for (long end = cpu_ms() + REBUILD_MS; cpu_ms() < end;) {
        for (size_t i = 0; i < PRODUCTS; i++)
            catalog[i] = seed = seed * 1664525 + 1013904223;
        qsort(catalog, PRODUCTS, sizeof(*catalog), compare_products);
    }
}

STEP static uint32_t look_up_product(uint32_t request) {
    static unsigned lookups;

    pthread_mutex_lock(&catalog_lock);
    if (++lookups % REQUESTS_BETWEEN_REBUILDS == 0)
        rebuild_catalog(request);
    uint32_t product = catalog[request % PRODUCTS];
    pthread_mutex_unlock(&catalog_lock);
    return product;
}

STEP static size_t render_page(uint32_t product, char *page) {
    size_t length = 0;

    for (unsigned row = 0; length < PAGE_BYTES - 100; row++)
        length += (size_t)sprintf(page + length, "<tr><td>%u<td>%.2f", row, product / (row + 1.0));
    return length;
}

STEP static uint32_t sign_page(const char *page, size_t length) {
    uint32_t signature = 0;

    for (size_t i = 0; i < 8 * length; i++)
        signature = (signature ^ (uint8_t)page[i / 8]) * 16777619;
    return signature;
}

STEP static void handle_request(int fd, uint32_t request, char *page) {
    uint32_t signature = sign_page(page, render_page(look_up_product(request), page));

    if (write(fd, &signature, sizeof(signature)) < 0)
        warn("cannot reply");
}

static void *serve_clients(void *listener) {
    char *page = malloc(PAGE_BYTES);

    prctl(PR_SET_NAME, "worker");
    for (int fd; page && (fd = accept(*(int *)listener, NULL, NULL)) >= 0; close(fd))
        for (uint32_t request; read(fd, &request, sizeof(request)) == sizeof(request);)
            handle_request(fd, request, page);
    err(EXIT_FAILURE, "cannot serve");
}

static struct sockaddr_in address = {.sin_family = AF_INET};

static void *send_requests(void *count) {
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        err(EXIT_FAILURE, "cannot connect");
    for (uint32_t request = 0, reply; request < *(uint32_t *)count; request++) {
        if (write(fd, &request, sizeof(request)) < 0 || read(fd, &reply, sizeof(reply)) <= 0)
            err(EXIT_FAILURE, "the server has gone");
        usleep(2000);
    }
    close(fd);
    return NULL;
}

static int open_listener(void) {
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    socklen_t size = sizeof(address);

    if (bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, CONNECTIONS) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0)
        err(EXIT_FAILURE, "cannot listen");
    return fd;
}

int main(int argc, char **argv) {
    pthread_t threads[CONNECTIONS];
    uint32_t count = argc == 3 ? (uint32_t)strtoul(argv[2], NULL, 10) : 0;

    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    address.sin_port = argc == 3 ? htons((uint16_t)strtoul(argv[1], NULL, 10)) : 0;
    int listener = argc == 3 ? -1 : open_listener();

    for (size_t i = 0; i < CONNECTIONS; i++)
        if (listener < 0 ? pthread_create(&threads[i], NULL, send_requests, &count)
                         : pthread_create(&threads[i], NULL, serve_clients, &listener))
            errx(EXIT_FAILURE, "cannot start a thread");
    if (listener >= 0) {
        printf("%u\n", ntohs(address.sin_port));
        fflush(stdout);
    }
    for (size_t i = 0; i < CONNECTIONS; i++)
        pthread_join(threads[i], NULL);
}

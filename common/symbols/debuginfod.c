/* The library is loaded on demand: with curl and TLS behind it, it would slow every start down. */
#include "common/symbols/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>

#include "common/lock.h"
#include "common/text.h"

#define LOOK_UP(library, function) ((__typeof__(&(function)))dlsym(library, #function))

static int ask_servers(void *library, Bytes build_id) {
    __auto_type begin = LOOK_UP(library, debuginfod_begin);
    __auto_type find = LOOK_UP(library, debuginfod_find_debuginfo);
    __auto_type end = LOOK_UP(library, debuginfod_end);
    if (!begin || !find || !end)
        return -ELIBBAD;

    debuginfod_client *client = begin();
    if (!client)
        return -ENOMEM;

    int fd = find(client, build_id.data, (int)build_id.size, NULL);
    end(client);
    return fd;
}

int debuginfod_fetch(Bytes build_id, const char *path) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static void *library;
    static bool given_up;
    const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR) ?: "";

    LOCK_SCOPE(&lock);
    if (given_up || build_id.size == 0 || urls[strspn(urls, " ")] == '\0')
        return -ENOENT;

    library = library ?: dlopen(DEBUGINFOD_SONAME, RTLD_LAZY);
    int fd = library ? ask_servers(library, build_id) : -ELIBACC;

    given_up = fd < 0 && fd != -ENOENT && fd != -EFBIG;
    if (given_up)
        print_note("going on without debuginfod, which failed for %s: %s", path,
                   library ? strerror(-fd) : DEBUGINFOD_SONAME " is not installed");
    return fd;
}

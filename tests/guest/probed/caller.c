/*
 * Loads libraries and calls their functions, as told on standard input. Each order gets one line:
 *
 *   load PATH     "loaded"; later orders are about this library
 *   unload        "unloaded"
 *   call NAME     what NAME(CALLER_INTEGER, CALLER_REAL) returned, in hex
 *   offset NAME   where NAME lies in the library's file
 *   euid          the effective user id
 *   exec PATH     "ready", as at the start
 */
#include "tests/guest/probed/caller.h"

#include <dlfcn.h>
#include <err.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef uint64_t Function(uint64_t integer, double real);

static void *library;

static void *find(const char *name) {
    void *address = library ? dlsym(library, name) : NULL;

    if (!address)
        errx(EXIT_FAILURE, "no loaded library has %s", name);
    return address;
}

/* The linker gives these libraries' code the same address as it has offset. */
static ptrdiff_t offset_of(const char *name) {
    Dl_info info;

    if (!dladdr(find(name), &info))
        errx(EXIT_FAILURE, "%s is in no file", name);
    return (char *)find(name) - (char *)info.dli_fbase;
}

static void obey(const char *verb, const char *object) {
    if (strcmp(verb, "load") == 0) {
        library = dlopen(object, RTLD_NOW);
        puts(library ? "loaded" : dlerror());
    } else if (strcmp(verb, "unload") == 0) {
        puts(library && dlclose(library) == 0 ? "unloaded" : "cannot unload");
        library = NULL;
    } else if (strcmp(verb, "call") == 0) {
        printf("%#" PRIx64 "\n", ((Function *)find(object))(CALLER_INTEGER, CALLER_REAL));
    } else if (strcmp(verb, "offset") == 0) {
        printf("%td\n", offset_of(object));
    } else if (strcmp(verb, "euid") == 0) {
        printf("%u\n", geteuid());
    } else if (strcmp(verb, "exec") == 0) {
        execl(object, object, NULL);
        err(EXIT_FAILURE, "cannot execute %s", object);
    } else {
        errx(EXIT_FAILURE, "unknown order %s", verb);
    }
}

int main(void) {
    setlinebuf(stdout);
    puts("ready");
    for (char line[512]; fgets(line, sizeof(line), stdin);) {
        char *rest = line;
        const char *verb = strsep(&rest, " \n");

        obey(verb, strsep(&rest, "\n") ?: "");
    }
}

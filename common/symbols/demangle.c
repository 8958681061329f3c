#include "common/symbols/demangle.h"

#include <ctype.h>
#include <demangle.h>
#include <setjmp.h>

#include "common/text.h"

/* libiberty's own limit refuses names of over 1,024 bytes. This bounds its use of the stack
 * instead. */
enum { MAX_MANGLED_BYTES = 4096 };
enum { MAX_DOTS_IN_NAME = 4 };

typedef struct Writer {
    Demangled *out;
    jmp_buf full;
} Writer;

/* libiberty has no other way to be stopped. It keeps its state on the stack. */
static void append(const char *text, size_t length, void *context) {
    Writer *writer = context;
    Demangled *out = writer->out;

    if (length == 0) /* Then `text` may be NULL. */
        return;
    if (length >= sizeof(out->text) - out->length)
        longjmp(writer->full, 1);

    memcpy(out->text + out->length, text, length);
    out->length += length;
    out->text[out->length] = '\0';
}

static bool write_rust(const char *name, Writer *writer) {
    writer->out->length = 0;
    return rust_demangle_callback(name, 0, append, writer);
}

/* A suffix such as ".cold" or "@VERSION" stays as it is, just as on the name of a C function. */
static bool write_with_suffix(const char *name, size_t length, Writer *writer) {
    char stem[MAX_MANGLED_BYTES];

    if (length >= sizeof(stem))
        return false;

    *(char *)mempcpy(stem, name, length) = '\0';
    writer->out->length = 0;
    if (!cplus_demangle_v3_callback(
            stem, DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP | DMGL_NO_RECURSE_LIMIT, append, writer))
        return false;

    append(name + length, strlen(name + length), writer);
    return true;
}

/* Not every dot begins a suffix: g++ has one in the type of a coroutine's frame. */
static bool write_cplusplus(const char *name, Writer *writer) {
    size_t length = strcspn(name, ".@");

    for (int dots = 0; !write_with_suffix(name, length, writer); dots++) {
        if (name[length] != '.' || dots == MAX_DOTS_IN_NAME)
            return false;
        length += 1 + strcspn(name + length + 1, ".@");
    }
    return true;
}

/* Where the "_123" begins that makes a name unique. An anonymous function has nothing else. */
static const char *ocaml_stamp(const char *name) {
    const char *stamp = strrchr(name, '_'), *end = name + strlen(name);

    if (!stamp || stamp + 1 == end || stamp + 1 + strspn(stamp + 1, "0123456789") != end)
        return end;
    return strstr(name, "__fun_") || strstr(name, ".fun_") ? end : stamp;
}

/* Modules are set apart by "__", or since OCaml 5.1 by ".". Operators are spelt as "$2b". */
static bool write_ocaml(const char *name, Writer *writer) {
    bool qualified = false;

    writer->out->length = 0;
    for (const char *at = name, *end = ocaml_stamp(name); at < end; at++) {
        char letter = *at;

        if (at + 1 < end && skip_prefix(at, "__")) {
            letter = '.';
            at++;
        } else if (*at == '$' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
            letter = (char)strtoul((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        }
        qualified |= letter == '.';
        append(&letter, 1, writer);
    }
    return qualified;
}

static bool write_name(const char *name, Writer *writer) {
    const char *module = skip_prefix(name, "caml");

    if (module)
        return isupper((unsigned char)*module) && write_ocaml(module, writer);

    /* Rust's older scheme is valid C++ too, but reads badly as that. */
    return write_rust(name, writer) || (skip_prefix(name, "_Z") && write_cplusplus(name, writer));
}

const char *demangle(const char *name, Demangled *buffer) {
    Writer writer = {.out = buffer};

    if (setjmp(writer.full) != 0)
        return name;
    return write_name(name, &writer) && buffer->length > 0 ? buffer->text : name;
}

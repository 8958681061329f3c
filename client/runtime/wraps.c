/*
 * The linker sends a module's own calls of exec and _exit here (--wrap), as no destructor runs for
 * them. They write out what is buffered, or pass the area on to the next program.
 */
#include <stdarg.h>

#include "client/runtime/runtime.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the linker sets these names

#define WRAP_EXEC(name, parameters, arguments) \
    int __real_##name parameters;              \
    int __wrap_##name parameters;              \
    int __wrap_##name parameters {             \
        pttrail_before_exec();                 \
        int result = __real_##name arguments;  \
        pttrail_after_exec();                  \
        return result;                         \
    }

typedef char *const Words[];

WRAP_EXEC(execv, (const char *path, Words argv), (path, argv))
WRAP_EXEC(execvp, (const char *file, Words argv), (file, argv))
WRAP_EXEC(execve, (const char *path, Words argv, Words envp), (path, argv, envp))
WRAP_EXEC(execvpe, (const char *file, Words argv, Words envp), (file, argv, envp))
WRAP_EXEC(fexecve, (int fd, Words argv, Words envp), (fd, argv, envp))

static int exec_list(int (*exec)(const char *, Words, Words), bool has_environment,
                     const char *path, const char *first, va_list rest) {
    size_t count = 1;
    va_list counted;

    va_copy(counted, rest);
    for (const char *word = first; word; word = va_arg(counted, const char *))
        count++;
    va_end(counted);

    char **argv = __builtin_alloca(count * sizeof(*argv));
    argv[0] = (char *)first;
    for (size_t i = 1; i < count; i++)
        argv[i] = va_arg(rest, char *);
    return exec(path, argv, has_environment ? va_arg(rest, char **) : environ);
}

#define WRAP_EXEC_LIST(name, exec, has_environment)                       \
    int __wrap_##name(const char *path, const char *first, ...);          \
    int __wrap_##name(const char *path, const char *first, ...) {         \
        va_list rest;                                                     \
        va_start(rest, first);                                            \
        int result = exec_list(exec, has_environment, path, first, rest); \
        va_end(rest);                                                     \
        return result;                                                    \
    }

WRAP_EXEC_LIST(execl, __wrap_execve, false)
WRAP_EXEC_LIST(execle, __wrap_execve, true)
WRAP_EXEC_LIST(execlp, __wrap_execvpe, false)

#define WRAP_EXIT(name)                        \
    _Noreturn void __real_##name(int status);  \
    _Noreturn void __wrap_##name(int status);  \
    _Noreturn void __wrap_##name(int status) { \
        pttrail_before_exit();                 \
        __real_##name(status);                 \
    }

WRAP_EXIT(_exit)
WRAP_EXIT(_Exit)

// NOLINTEND(bugprone-reserved-identifier)

#include "common/error.h"

#include <stdarg.h>
#include <string.h>

void error_format(Error *error, int code, const char *format, ...) {
    Error made;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(made.text, sizeof(made.text), format, arguments);
    va_end(arguments);

    if (code != 0) {
        size_t length = strlen(made.text);
        char description[128];

        snprintf(made.text + length, sizeof(made.text) - length, ": %s",
                 strerror_r(-code, description, sizeof(description)));
    }
    *error = made;
}

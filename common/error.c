#include "common/error.h"

#include "common/text.h"

void error_format(Error *error, int code, const char *format, ...) {
    Error made;

    FORMAT_ARGUMENTS(made.text, format);

    if (code != 0) {
        size_t length = strlen(made.text);
        char description[128];

        snprintf(made.text + length, sizeof(made.text) - length, ": %s",
                 strerror_r(-code, description, sizeof(description)));
    }
    *error = made;
}

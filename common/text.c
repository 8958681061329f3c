#include "common/text.h"

#include <ctype.h>
#include <locale.h>
#include <strings.h>
#include <wchar.h>

char *text_format(const char *format, ...) {
    va_list arguments;
    char *text;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return length < 0 ? NULL : text;
}

int text_assign(char **field, const char *text) {
    char *copy = text ? strdup(text) : NULL;
    if (text && !copy)
        return -ENOMEM;

    free(*field);
    *field = copy;
    return 0;
}

int text_lookup(const char *const *words, const char *word) {
    for (int i = 0; words[i]; i++)
        if (strcasecmp(words[i], word) == 0)
            return i;
    return -ENOENT;
}

char *text_trim(char *text) {
    while (isspace((unsigned char)*text))
        text++;
    for (size_t n = strlen(text); n > 0 && isspace((unsigned char)text[n - 1]); n--)
        text[n - 1] = '\0';
    return text;
}

/* The length of the well-formed UTF-8 sequence at `text`, or 0. */
static size_t decode_utf8(const unsigned char *text, uint32_t *ret_code) {
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};

    if (text[0] < 0x80) {
        *ret_code = text[0];
        return 1;
    }
    if (text[0] < 0xc0 || text[0] >= 0xf8)
        return 0;

    size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    uint32_t code = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    if (code < smallest[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return 0;

    *ret_code = code;
    return length;
}

/* C0 and C1 controls, and the marks that break a line or reverse its direction. */
static bool is_control(uint32_t code) {
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static char *sanitize(const char *text, bool printable) {
    char *copy = malloc(strlen(text) * strlen("\\xNN") + 1);
    if (!copy)
        return NULL;

    char *out = copy;
    for (const unsigned char *in = (const unsigned char *)text; *in;) {
        uint32_t code;
        size_t length = decode_utf8(in, &code);

        if (length > 0 && !(printable && is_control(code))) {
            out = mempcpy(out, in, length);
            in += length;
        } else if (printable) {
            out += sprintf(out, "\\x%02x", *in++);
        } else {
            out = stpcpy(out, "\xef\xbf\xbd");
            in++;
        }
    }
    *out = '\0';
    return copy;
}

char *text_to_utf8(const char *text) {
    return sanitize(text, false);
}

char *text_to_printable(const char *text) {
    return sanitize(text, true);
}

Extent text_fit(const char *printable, size_t columns) {
    static locale_t utf8;
    Extent extent = {0};

    utf8 = utf8 ?: newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t before = uselocale(utf8);
    while (printable[extent.bytes]) {
        uint32_t code = 0;
        size_t length = decode_utf8((const unsigned char *)printable + extent.bytes, &code);
        int known = length > 0 ? wcwidth((wchar_t)code) : -1;
        size_t width = known < 0 ? 1 : (size_t)known;

        if (width > columns - extent.columns)
            break;
        extent = (Extent){extent.bytes + MAX(length, 1), extent.columns + width};
    }
    uselocale(before);
    return extent;
}

size_t text_width(const char *text) {
    _cleanup_free_ char *printable = text_to_printable(text);

    return text_fit(printable ?: "", SIZE_MAX).columns;
}

void print_note(const char *format, ...) {
    char message[2048];

    FORMAT_ARGUMENTS(message, format);

    _cleanup_free_ char *printable = text_to_printable(message);
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, printable ?: "out of memory");
}

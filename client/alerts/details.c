#include "client/alerts/details.h"

#define ELLIPSIS "\u2026"

/* What an annotation takes in JSON apart from its text. */
enum { PUNCTUATION_BYTES = sizeof("\"\":\"" ELLIPSIS "\",") };

/* The most that one byte of UTF-8 takes in a JSON string. */
static size_t byte_cost(char c) {
    if ((unsigned char)c < ' ')
        return strlen("\\u0000");
    return c == '"' || c == '\\' ? 2 : 1;
}

static size_t cost(const char *text) {
    size_t sum = 0;

    while (*text)
        sum += byte_cost(*text++);
    return sum;
}

/* A part of a time, a fingerprint or a link would mislead, so each is kept whole or not at all. */
static int keep_whole(const char *text, size_t *room, char **ret, bool *cut) {
    _cleanup_free_ char *valid = text_to_utf8(text ?: "");
    if (!valid)
        return -ENOMEM;

    if (cost(valid) > *room / 2) {
        *cut = true;
    } else if (*valid) {
        *room -= cost(valid);
        *ret = TAKE_PTR(valid);
    }
    return 0;
}

/* The keys may take half of the room, so that the values are not all cut to nothing. */
static int copy_annotations(const Labels *given, size_t *room, Labels *kept, bool *cut) {
    size_t for_values = *room / 2;

    ARRAY_FOREACH(annotation, given) {
        _cleanup_free_ char *key = text_to_utf8(annotation->key);
        _cleanup_free_ char *value = text_to_utf8(annotation->value);
        if (!key || !value)
            return -ENOMEM;

        size_t needed = cost(key) + PUNCTUATION_BYTES;
        if (needed > *room - for_values)
            *cut = true;
        else if (labels_set(kept, key, value) < 0)
            return -ENOMEM;
        else
            *room -= needed;
    }
    return 0;
}

/* The highest limit for each value under which all of them fit. Short ones leave more over. */
static size_t fair_share(const Labels *annotations, size_t room) {
    for (size_t share = 0;;) {
        size_t left = room, longer = 0;

        ARRAY_FOREACH(annotation, annotations) {
            size_t needed = cost(annotation->value);

            if (needed <= share)
                left -= needed;
            else
                longer++;
        }
        if (longer == 0 || left / longer <= share)
            return share;
        share = left / longer;
    }
}

static int shorten(char **text, size_t limit) {
    size_t length = 0;

    while ((*text)[length] && byte_cost((*text)[length]) <= limit)
        limit -= byte_cost((*text)[length++]);
    while (((*text)[length] & 0xc0) == 0x80) /* Back to the start of a character. */
        length--;

    char *shorter = text_format("%.*s" ELLIPSIS, (int)length, *text);
    if (!shorter)
        return -ENOMEM;
    free(TAKE(*text, shorter));
    return 0;
}

int alert_details(const Alert *alert, size_t room, ManifestAlert *ret) {
    _cleanup_(manifest_alert_clear) ManifestAlert details = {0};
    bool cut = false;

    if (keep_whole(alert->starts_at, &room, &details.starts_at, &cut) < 0 ||
        keep_whole(alert->fingerprint, &room, &details.fingerprint, &cut) < 0 ||
        keep_whole(alert->generator_url, &room, &details.generator_url, &cut) < 0 ||
        copy_annotations(&alert->annotations, &room, &details.annotations, &cut) < 0)
        return -ENOMEM;

    size_t share = fair_share(&details.annotations, room);
    ARRAY_FOREACH(annotation, &details.annotations)
        if (cost(annotation->value) > share) {
            if (shorten(&annotation->value, share) < 0)
                return -ENOMEM;
            cut = true;
        }

    *ret = TAKE_STRUCT(details);
    return cut;
}

#include "common/labels.h"

#include "common/text.h"

static Label *find(const Labels *labels, const char *key) {
    return ARRAY_FIND(label, labels, streq(label->key, key));
}

const char *labels_get(const Labels *labels, const char *key) {
    const Label *label = find(labels, key);

    return label ? label->value : NULL;
}

int labels_set(Labels *labels, const char *key, const char *value) {
    Label *existing = find(labels, key);
    if (existing)
        return text_assign(&existing->value, value);

    _cleanup_free_ char *key_copy = strdup(key), *value_copy = strdup(value);
    if (!key_copy || !value_copy)
        return -ENOMEM;
    return ARRAY_PUSH(labels, (Label){TAKE_PTR(key_copy), TAKE_PTR(value_copy)});
}

int labels_set_all(Labels *labels, const Labels *from) {
    ARRAY_FOREACH(label, from)
        if (labels_set(labels, label->key, label->value) < 0)
            return -ENOMEM;
    return 0;
}

bool labels_include(const Labels *labels, const Labels *wanted) {
    ARRAY_FOREACH(label, wanted) {
        const char *value = labels_get(labels, label->key);

        if (!value || !streq(value, label->value))
            return false;
    }
    return true;
}

void labels_clear(Labels *labels) {
    ARRAY_FOREACH(label, labels) {
        free(label->key);
        free(label->value);
    }
    array_clear(labels);
}

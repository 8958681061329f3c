/* A small ordered map from strings to strings. It owns both. */
#pragma once

#include "common/array.h"

typedef struct Label {
    char *key;
    char *value;
} Label;

typedef ARRAY(Label) Labels;

const char *labels_get(const Labels *labels, const char *key);
int labels_set(Labels *labels, const char *key, const char *value);
int labels_set_all(Labels *labels, const Labels *from);

/* Whether `labels` has every key of `wanted`, with the same value. */
bool labels_include(const Labels *labels, const Labels *wanted);

void labels_clear(Labels *labels);

/* The parts of the report as JSON. */
#pragma once

#include "client/verdict/verdict.h"
#include "common/json.h"

/* Lets a document be built without a check at every step: a failed allocation is remembered. */
typedef struct Document {
    bool out_of_memory;
} Document;

/* Adds to an object, or with no key to an array. Returns the value, or NULL. */
json_object *add_value(Document *document, json_object *parent, const char *key,
                       json_object *value);

void add_number(Document *document, json_object *parent, const char *key, uint64_t value);
void add_text(Document *document, json_object *parent, const char *key, const char *text);
void add_flag(Document *document, json_object *parent, const char *key, bool value);

/* Each adds only what is known. */
void add_call_and_object(Document *document, json_object *entry, const Trace *trace,
                         const WaitFacts *facts);
void add_waker(Document *document, json_object *entry, const Trace *trace, const WaitFacts *facts);

const char *waker_kind_key(WakerKind kind);

/* json-verdict.c */
void add_verdict(Document *document, json_object *root, const Trace *trace, const Verdict *verdict);

/* What a client sends to the control socket: frames, envelopes, and each method's parameters. */
#include "proto/varlink.h"
#include "common/text.h"
#include "daemon/base/unit-name.h"
#include "daemon/control/methods.h"
#include "daemon/session/request.h"
#include "daemon/trigger/arm.h"
#include "tests/fuzz/support.h"

enum { MESSAGE_LIMIT = 2048 };

/* Saved sessions keep requests as JSON, so what was accepted must be accepted again. */
static void check_round_trip(const Schema *schema, const void *request) {
    _cleanup_json_ json_object *written = schema_write(schema, request), *parsed = NULL;
    _cleanup_free_ void *again = calloc(1, schema->size + 1);
    Error error;

    REQUIRE(written && again);
    const char *text = json_to_line(written);
    REQUIRE(json_parse_object((Bytes){(const uint8_t *)text, strlen(text)}, &parsed, &error) >= 0);
    REQUIRE(schema_read(schema, parsed, UNKNOWN_KEYS_REFUSED, again, &error) >= 0);
    schema_clear(schema, again);
}

static void check_attach(const AttachRequest *request) {
    _cleanup_free_ char *unit = NULL;
    EngineChoice engines = {0};
    Error error;

    /* Both become parts of paths. */
    if (request_check(request, &engines, &error) >= 0 && request->name)
        REQUIRE(*request->name != '.' && !strchr(request->name, '/'));
    if (request->unit && unit_name_complete(request->unit, &unit, &error) >= 0)
        REQUIRE(!strchr(unit, '/'));
}

static void check_parameters(const Schema *schema, json_object *parameters) {
    _cleanup_free_ void *request = calloc(1, schema->size + 1);
    Error error = {0};

    REQUIRE(request);
    if (schema_read(schema, parameters, UNKNOWN_KEYS_REFUSED, request, &error) < 0) {
        REQUIRE(*error.text);
        return;
    }
    check_round_trip(schema, request);
    if (schema == &attach_request_schema)
        check_attach(request);
    if (schema == &arm_request_schema)
        function_specs_check(&((BatchRequest *)request)->functions, &error);
    schema_clear(schema, request);
}

static void check_call(json_object *message) {
    _cleanup_(envelope_clear) Envelope envelope = {0};
    Error error;

    if (schema_read(&envelope_schema, message, UNKNOWN_KEYS_IGNORED, &envelope, &error) < 0)
        return;

    const Schema *schema = methods_parameters(envelope.method);
    if (schema)
        check_parameters(schema, json_object_object_get(message, "parameters"));
}

/* Negative once the daemon would hang up. */
static int take_calls(VarlinkInbox *inbox) {
    for (;;) {
        _cleanup_json_ json_object *message = NULL;
        Error error = {0};

        int r = varlink_inbox_take(inbox, MESSAGE_LIMIT, &message, &error);
        REQUIRE(r >= 0 || *error.text);
        if (r <= 0)
            return r;
        check_call(message);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    size_t piece = size % 97 + 1; /* Reads end anywhere within a message. */
    VarlinkInbox inbox = {0};

    for (size_t at = 0; at < size; at += piece) {
        REQUIRE(buffer_append(&inbox.bytes, data + at, MIN(piece, size - at)) >= 0);
        if (take_calls(&inbox) < 0)
            break;
        REQUIRE(inbox.bytes.count <= MESSAGE_LIMIT);
    }
    array_clear(&inbox.bytes);
    return 0;
}

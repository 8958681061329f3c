#include "client/alerts/action.h"

#include "client/control/client.h"
#include "common/clock.h"
#include "common/text.h"

#define MINUTE_NS (60 * NS_PER_S)
#define CALL_TIMEOUT_NS MINUTE_NS
#define DEFAULT_DURATION_NS (10 * MINUTE_NS)

/* With every byte escaped, this still fits in a call. */
#define LABELS_MAX_BYTES (8 * KIB)

/* One alert on its way to the daemon. */
typedef struct Errand {
    const char *socket;
    const char *name;
    const Rule *rule;
    BatchRequest request; /* All borrowed. */
} Errand;

#define errand_log(errand, format, ...) \
    print_note("alert %.100s: " format, (errand)->name, ##__VA_ARGS__)

static void log_reply(const Errand *errand, const BatchReply *reply) {
    ARRAY_FOREACH(session, &reply->sessions)
        errand_log(errand, "armed session %s", *session);
    ARRAY_FOREACH(recording, &reply->recordings)
        errand_log(errand, "wrote %s", recording->path);
    ARRAY_FOREACH(failure, &reply->failures)
        errand_log(errand, "%s: %s", failure->session, failure->message);
}

static Outcome call(const Errand *errand, bool arm) {
    _cleanup_(client_close) Client client = CLIENT_NONE;
    _cleanup_(stop_reply_clear) BatchReply reply = {0};
    Error error;

    int r = client_connect_within(errand->socket, CALL_TIMEOUT_NS, &client, &error);
    if (r >= 0 && arm)
        r = client_call(&client, "Arm", &arm_request_schema, &errand->request, &arm_reply_schema,
                        &reply, &error);
    else if (r >= 0)
        r = client_call(&client, "Snapshot", &snapshot_request_schema, &errand->request,
                        &snapshot_reply_schema, &reply, &error);

    if (r == -EREMOTEIO && streq(client.refusal, CONTROL_INTERFACE ".NoSuchSession"))
        return OUTCOME_UNMATCHED;
    if (r < 0) {
        errand_log(errand, "%s", error.text);
        return r == -EREMOTEIO ? OUTCOME_FAILED : OUTCOME_UNDELIVERED;
    }

    log_reply(errand, &reply);
    if (reply.sessions.count + reply.recordings.count == 0)
        return OUTCOME_FAILED;
    return arm ? OUTCOME_ARMED : OUTCOME_SNAPSHOT;
}

/* The snapshot comes first, as the rings move on while probes are placed. */
static Outcome carry_out(const Errand *errand) {
    bool arms = function_specs_count(&errand->rule->functions) > 0;

    if (!arms || errand->rule->snapshot) {
        Outcome outcome = call(errand, false);

        if (!arms || outcome == OUTCOME_UNMATCHED || outcome == OUTCOME_UNDELIVERED)
            return outcome;
    }
    return call(errand, true);
}

static uint64_t key_of(const Rule *rule, const Selector *which) {
    uint64_t hash = hash_text((uint64_t)which->pid, rule->name);

    return hash_labels(hash_text(hash_text(hash, which->session), which->unit), &which->labels);
}

/* A leaky bucket for each selection, so that a storm about one service costs the others nothing. */
static Outcome carry_out_within_limit(Actor *actor, const Errand *errand) {
    uint64_t key = key_of(errand->rule, &errand->request.which), now = clock_ns(CLOCK_MONOTONIC);
    uint64_t before = recent_get(&actor->rested_ns, key);
    uint64_t after = MAX(before, now) + MINUTE_NS / actor->config->rate_limit;

    if (after > now + MINUTE_NS) {
        errand_log(errand, "dropped: over the rate-limit of %u a minute for its sessions",
                   actor->config->rate_limit);
        return OUTCOME_RATE_LIMITED;
    }

    Outcome outcome = carry_out(errand);
    if (outcome != OUTCOME_UNMATCHED && outcome != OUTCOME_UNDELIVERED)
        recent_set(&actor->rested_ns, key, after);
    return outcome;
}

/* `ret` borrows the strings. */
static int labels_that_fit(const Errand *errand, const Labels *labels, Labels *ret) {
    size_t room = LABELS_MAX_BYTES;

    ARRAY_FOREACH(label, labels) {
        size_t size = strlen(label->key) + strlen(label->value);

        if (size > room)
            errand_log(errand, "no room in the recording for its label %.100s", label->key);
        else if (ARRAY_PUSH(ret, *label) < 0)
            return -ENOMEM;
        else
            room -= size;
    }
    return 0;
}

Outcome actor_act(Actor *actor, const Alert *alert) {
    const Rule *rule = rules_find(&actor->config->rules, alert);
    Errand errand = {actor->config->socket, alert_name(alert), rule};
    _cleanup_(selectors_clear) Selectors selectors = {0};
    _cleanup_(array_clear) Labels labels = {0};
    _cleanup_free_ char *reason = text_format("alert %.100s", errand.name);

    if (!reason || rule_select(rule, alert, &selectors) < 0 ||
        labels_that_fit(&errand, &alert->labels, &labels) < 0) {
        errand_log(&errand, "out of memory");
        return OUTCOME_UNDELIVERED;
    }

    ARRAY_FOREACH(which, &selectors) {
        errand.request = (BatchRequest){
            .which = *which,
            .reason = reason,
            .recording_labels = labels,
            .functions = rule->functions,
            .duration_ns = rule->duration_ns ?: DEFAULT_DURATION_NS,
        };

        Outcome outcome = carry_out_within_limit(actor, &errand);
        if (outcome != OUTCOME_UNMATCHED)
            return outcome;
    }

    if (rule->name)
        errand_log(&errand, "no session matches it by the rule '%s'", rule->name);
    else
        errand_log(&errand, "no session matches its session, pid or unit label, and no rule fits");
    return OUTCOME_UNMATCHED;
}

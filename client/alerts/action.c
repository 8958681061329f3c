#include "client/alerts/action.h"

#include "client/alerts/details.h"
#include "client/control/client.h"
#include "common/clock.h"
#include "common/text.h"

#define MINUTE_NS (60 * NS_PER_S)
#define CALL_TIMEOUT_NS MINUTE_NS
#define DEFAULT_DURATION_NS (10 * MINUTE_NS)

/* What an alert's labels and details may take of a call, which by default is limited to 64 KiB. */
#define CALL_ROOM_BYTES (56 * KIB)

/* With every byte escaped, these still leave some of that room to the details. */
#define LABELS_MAX_BYTES (8 * KIB)

/* One try at an alert. */
typedef struct Action {
    const char *socket;
    const Alert *alert;
    const Rule *rule;
    Attempt *attempt;
    BatchRequest request; /* All borrowed. */
} Action;

#define log_first_try(action, ...) \
    ((action)->attempt->retries == 0 ? alert_log((action)->alert, __VA_ARGS__) : (void)0)

static void log_reply(const Action *action, const BatchReply *reply) {
    ARRAY_FOREACH(session, &reply->sessions)
        alert_log(action->alert, "armed session %s", *session);
    ARRAY_FOREACH(recording, &reply->recordings)
        alert_log(action->alert, "wrote %s", recording->path);
    ARRAY_FOREACH(failure, &reply->failures)
        alert_log(action->alert, "%s: %s", failure->session, failure->message);
}

/* An alert's own container label often holds a name, which the daemon refuses as no ID. */
static bool means_no_match(const Action *action, const char *refusal) {
    return streq(refusal, CONTROL_INTERFACE ".NoSuchSession") ||
           (streq(refusal, CONTROL_INTERFACE ".InvalidOption") && action->request.which.container &&
            !action->rule->container);
}

static Outcome call(const Action *action, bool arm) {
    _cleanup_(client_close) Client client = CLIENT_NONE;
    _cleanup_(stop_reply_clear) BatchReply reply = {0};
    Error error;

    int r = client_connect_within(action->socket, CALL_TIMEOUT_NS, &client, &error);
    if (r >= 0 && arm)
        r = client_call(&client, "Arm", &arm_request_schema, &action->request, &arm_reply_schema,
                        &reply, &error);
    else if (r >= 0)
        r = client_call(&client, "Snapshot", &snapshot_request_schema, &action->request,
                        &snapshot_reply_schema, &reply, &error);

    if (r == -EREMOTEIO && means_no_match(action, client.refusal))
        return OUTCOME_UNMATCHED;
    if (r < 0) {
        log_first_try(action, "%s", error.text);
        return r == -EREMOTEIO ? OUTCOME_FAILED : OUTCOME_UNDELIVERED;
    }

    log_reply(action, &reply);
    if (reply.sessions.count + reply.recordings.count == 0)
        return OUTCOME_FAILED;
    *(arm ? &action->attempt->armed : &action->attempt->snapshotted) = true;
    return arm ? OUTCOME_ARMED : OUTCOME_SNAPSHOT;
}

/* The snapshot comes first, as the rings move on while probes are placed. Neither is done twice. */
static Outcome carry_out(const Action *action) {
    bool arms = !function_specs_are_empty(&action->rule->functions);
    Outcome snapshot = OUTCOME_SNAPSHOT;

    if ((!arms || action->rule->snapshot) && !action->attempt->snapshotted)
        snapshot = call(action, false);
    if (!arms || snapshot == OUTCOME_UNMATCHED || snapshot == OUTCOME_UNDELIVERED)
        return snapshot;

    Outcome arming = action->attempt->armed ? OUTCOME_ARMED : call(action, true);
    return snapshot == OUTCOME_FAILED ? OUTCOME_FAILED : arming;
}

static uint64_t key_of(const Rule *rule, const Selector *which) {
    uint64_t hash = hash_text((uint64_t)which->pid, rule->name);

    hash = hash_text(hash_text(hash, which->session), which->unit);
    hash = hash_text(hash_text(hash, which->cgroup), which->container);
    return hash_labels(hash, &which->labels);
}

/*
 * A leaky bucket for each selection, so that a storm about one service costs the others nothing.
 * Failed tries fill it too, as they pause the process. But they have recorded nothing, so an alert
 * that is held up by them counts as failed itself, and is retried.
 */
static Outcome carry_out_within_limit(Actor *actor, const Action *action) {
    uint64_t key = key_of(action->rule, &action->request.which), now = clock_ns(CLOCK_MONOTONIC);
    uint64_t before = recent_get(&actor->rested_ns, key);
    uint64_t after = MAX(before, now) + MINUTE_NS / actor->config->rate_limit;

    if (after > now + MINUTE_NS && recent_get(&actor->failing, key)) {
        log_first_try(action, "put off: failed tries have used up the rate-limit for its sessions");
        return OUTCOME_FAILED;
    }
    if (after > now + MINUTE_NS) {
        log_first_try(action, "dropped: over the rate-limit of %u a minute for its sessions",
                      actor->config->rate_limit);
        return OUTCOME_RATE_LIMITED;
    }

    Outcome outcome = carry_out(action);
    if (outcome != OUTCOME_UNMATCHED && outcome != OUTCOME_UNDELIVERED) {
        recent_set(&actor->rested_ns, key, after);
        recent_set(&actor->failing, key, outcome == OUTCOME_FAILED);
    }
    return outcome;
}

/* `ret` borrows the strings. */
static int labels_that_fit(const Action *action, const Labels *labels, Labels *ret) {
    size_t room = LABELS_MAX_BYTES;

    ARRAY_FOREACH(label, labels) {
        size_t size = strlen(label->key) + strlen(label->value);

        if (size > room)
            log_first_try(action, "no room in the recording for its label %.100s", label->key);
        else if (ARRAY_PUSH(ret, *label) < 0)
            return -ENOMEM;
        else
            room -= size;
    }
    return 0;
}

/* Scripts may read the start from this label, as well as from the details. */
static int add_start(const Alert *alert, Labels *labels) {
    enum { MAX_TIME_BYTES = 64 };

    if (!alert->starts_at || strlen(alert->starts_at) > MAX_TIME_BYTES ||
        labels->count >= ALERT_MAX_LABELS || labels_get(labels, "startsAt"))
        return 0;
    return ARRAY_PUSH(labels, (Label){"startsAt", alert->starts_at});
}

static int details_that_fit(const Action *action, const Labels *labels, ManifestAlert *ret) {
    size_t room = CALL_ROOM_BYTES;

    ARRAY_FOREACH(label, labels)
        room -= strlen("\\u0000") * (strlen(label->key) + strlen(label->value) + 1);

    int r = alert_details(action->alert, MIN(room, MAX_ALERT_BYTES), ret);
    if (r > 0)
        log_first_try(action, "its annotations and link are cut to fit in the recording");
    return r;
}

Outcome actor_act(Actor *actor, const Alert *alert, Attempt *attempt) {
    const Rule *rule = rules_find(&actor->config->rules, alert);
    Action action = {actor->config->socket, alert, rule, attempt};
    _cleanup_(selectors_clear) Selectors selectors = {0};
    _cleanup_(array_clear) Labels labels = {0};
    _cleanup_(manifest_alert_clear) ManifestAlert details = {0};
    _cleanup_free_ char *reason = text_format("alert %.100s", alert_name(alert));

    if (!reason || rule_select(rule, alert, &selectors) < 0 ||
        labels_that_fit(&action, &alert->labels, &labels) < 0 || add_start(alert, &labels) < 0 ||
        details_that_fit(&action, &labels, &details) < 0) {
        log_first_try(&action, "out of memory");
        return OUTCOME_UNDELIVERED;
    }

    attempt->hopeless = selectors.count == 0;
    ARRAY_FOREACH(which, &selectors) {
        action.request = (BatchRequest){
            .which = *which,
            .reason = reason,
            .recording_labels = labels,
            .alert = details,
            .functions = rule->functions,
            .duration_ns = rule->duration_ns ?: DEFAULT_DURATION_NS,
        };

        Outcome outcome = carry_out_within_limit(actor, &action);
        if (outcome != OUTCOME_UNMATCHED)
            return outcome;
    }

    if (rule->name)
        log_first_try(&action, "no session matches it by the rule '%s'", rule->name);
    else
        log_first_try(
            &action,
            "no session matches its session, pid, unit, cgroup or container label, and no rule fits");
    return OUTCOME_UNMATCHED;
}

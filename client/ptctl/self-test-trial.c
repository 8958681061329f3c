#include "client/ptctl/self-test-trial.h"

#include <inttypes.h>

#include "client/source/source.h"
#include "client/timeline/timeline.h"
#include "common/text.h"

#define PATIENCE_NS (20 * NS_PER_S)

enum { SAMPLES_PER_SECOND = 499, POLL_US = 20000 };

/* Writes down the program's own calls as SELF_TEST_CALLS has them, as far as they fit. */
typedef struct Outline {
    SliceSink sink;
    char text[200];
    SliceKind last;
} Outline;

static void outline_add(Outline *outline, const char *text) {
    strncat(outline->text, text, sizeof(outline->text) - strlen(outline->text) - 1);
}

static int outline_write(SliceSink *sink, const SliceEvent *events, size_t count,
                         _unused_ Error *error) {
    Outline *outline = CONTAINER_OF(sink, Outline, sink);

    for (const SliceEvent *event = events; event < events + count; event++) {
        const char *name = event->kind == SLICE_BEGIN || event->kind == SLICE_END
                               ? skip_prefix(event->symbol->name, SELF_TEST_PREFIX)
                               : NULL;
        if (!name)
            continue;

        if (event->kind == SLICE_BEGIN) {
            outline_add(outline, !*outline->text ? "" : outline->last == SLICE_BEGIN ? "(" : " ");
            outline_add(outline, name);
        } else if (outline->last == SLICE_END) {
            outline_add(outline, ")");
        }
        outline->last = event->kind;
    }
    return 0;
}

static int outline_begin_track(_unused_ SliceSink *sink, _unused_ const Track *track,
                               _unused_ Error *error) {
    return 0;
}

static int outline_finish(_unused_ SliceSink *sink, _unused_ Error *error) {
    return 0;
}

static Outcome judge_calls(const Trial *trial, const char *calls, Error *detail) {
    const char *expected = SELF_TEST_CALLS;
    bool right = streq(calls, expected);

    if (trial->feature == FEATURE_FILTER) {
        /* The calls that leave the filter can show, but not what they do. */
        expected = "outer, and no leaf";
        right = skip_prefix(calls, "outer") && !strstr(calls, "leaf");
    } else if (trial->program == PROGRAM_SLOW) {
        expected = "outer(inner(leaf";
        right = strstr(calls, expected);
    }
    if (!right)
        return error_set(detail, OUTCOME_FAILED, "expected \"%s\", but decoded \"%s\"", expected,
                         calls);
    return error_set(detail, OUTCOME_PASSED, "%s",
                     trial->feature == FEATURE_FILTER ? "only the filtered function was traced"
                     : trial->program == PROGRAM_SLOW ? "the sampled stacks are the program's"
                                                      : "every call is there, in its place");
}

static Outcome judge(const Trial *trial, const char *path, Error *detail) {
    static const char *const seen[] = {
        [FEATURE_CALLS] = "",
        [FEATURE_PROBE] = "the probe fired with the right argument; ",
        [FEATURE_FILTER] = "the kernel took the range; ",
    };
    Outline outline = {
        {.begin_track = outline_begin_track, .write = outline_write, .finish = outline_finish}};
    _cleanup_(trace_freep) Trace *trace = NULL;
    Outcome outcome;

    if (source_open(path, &(DecodeOptions){.jobs = 1}, &trace, detail) < 0)
        return OUTCOME_FAILED;

    const ManifestTrigger *hit = &trace->manifest.trigger;
    const AddressRanges *ranges = &trace->manifest.pt.filters;
    if (trial->feature == FEATURE_PROBE &&
        (hit->arguments.count == 0 || hit->arguments.items[0] != SELF_TEST_ARGUMENT))
        return error_set(detail, OUTCOME_FAILED, "the probe fired without the right argument");
    if (trial->feature == FEATURE_FILTER &&
        (ranges->count != 1 || ranges->items[0].start != (uintptr_t)self_test_outer))
        return error_set(detail, OUTCOME_FAILED, "the filter's range is not the function's");

    if (trial->stand_in)
        outcome = error_set(detail, OUTCOME_UNCHECKED,
                            "a recording was made, but its calls were not compared: the stand-in "
                            "device only replays packets, and writes none for the program");
    else if (timeline_write(trace, &outline.sink, detail) < 0)
        outcome = OUTCOME_FAILED;
    else
        outcome = judge_calls(trial, outline.text, detail);
    return error_set(detail, outcome, "%s%s", seen[trial->feature], detail->text);
}

static int attach(const Trial *trial, Client *client, pid_t pid, AttachReply *ret, Error *error) {
    char *engine = (char *)trial->engine, *probed = SELF_TEST_PREFIX "probed";
    char name[48];

    /* No earlier recording may pass for this session's. */
    snprintf(name, sizeof(name), "self-test-%" PRIx64, clock_ns(CLOCK_REALTIME));
    AttachRequest request = {
        .pid = pid,
        .name = name,
        .engines = {&engine, 1},
        .filter = trial->feature == FEATURE_FILTER ? SELF_TEST_PREFIX "outer" : NULL,
        .frequency = trial->program == PROGRAM_SLOW ? SAMPLES_PER_SECOND : 0,
        .functions.on_call = {&probed, trial->feature == FEATURE_PROBE},
    };

    return client_call(client, "Attach", &attach_request_schema, &request, &attach_reply_schema,
                       ret, error);
}

/* Each gives -EAGAIN, and says what is missing, until it has come. */
typedef int Poll(Client *client, const SessionInfo *session, char **ret, Error *error);

static int poll_armed(Client *client, const SessionInfo *session, _unused_ char **ret,
                      Error *error) {
    _cleanup_(list_reply_clear) ListReply reply = {0};

    int r = client_call(client, "List", &empty_schema, NULL, &list_reply_schema, &reply, error);
    ARRAY_FOREACH(listed, &reply.sessions)
        ARRAY_FOREACH(trigger, &listed->trigger_states)
            if (listed->pid == session->pid && trigger->state != TRIGGER_ARMED)
                return error_set(error, -EAGAIN, "the probe is %s: %s",
                                 trigger_state_names[trigger->state], trigger->reason ?: "");
    return r;
}

static int poll_recording(Client *client, const SessionInfo *session, char **ret_path,
                          Error *error) {
    _cleanup_(recordings_reply_clear) RecordingsReply reply = {0};

    int r = client_call(client, "Recordings", &empty_schema, NULL, &recordings_reply_schema, &reply,
                        error);
    ARRAY_FOREACH(recording, &reply.recordings)
        if (streq(recording->session, session->name) && recording->pid == session->pid) {
            *ret_path = TAKE_PTR(recording->path);
            return 0;
        }
    return r < 0 ? r : error_set(error, -EAGAIN, "the probe made no recording");
}

static int await(Poll *poll, Client *client, const SessionInfo *session, char **ret, Error *error) {
    uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
    int r;

    while ((r = poll(client, session, ret, error)) == -EAGAIN && clock_ns(CLOCK_MONOTONIC) < end_ns)
        usleep(POLL_US);
    return r;
}

/* With `ret_path`, takes a snapshot first. */
static int stop(Client *client, const SessionInfo *session, char **ret_path, Error *error) {
    _cleanup_(stop_reply_clear) BatchReply reply = {0};
    BatchRequest request = {{.session = session->name, .pid = session->pid}, ret_path, "self-test"};

    int r = client_call(client, "Stop", &stop_request_schema, &request, &stop_reply_schema, &reply,
                        error);
    if (r < 0 || !ret_path)
        return r;
    if (reply.recordings.count == 0)
        return error_set(error, -ENOENT, "the daemon made no recording");
    *ret_path = TAKE_PTR(reply.recordings.items[0].path);
    return 0;
}

static int record(const Trial *trial, Client *client, char **ret_path, Error *error) {
    _cleanup_(attach_reply_clear) AttachReply reply = {0};
    _cleanup_(program_end) Program program = {0};

    int r = program_start(trial->program, &program, error);
    if (r >= 0)
        r = attach(trial, client, program.pid, &reply, error);
    if (r < 0)
        return r;

    r = await(poll_armed, client, &reply.session, NULL, error);
    if (r >= 0)
        r = program_run(&program, error);
    if (r >= 0 && trial->feature != FEATURE_PROBE)
        return stop(client, &reply.session, ret_path, error);
    if (r >= 0)
        r = await(poll_recording, client, &reply.session, ret_path, error);
    stop(client, &reply.session, NULL, &(Error){0});
    return r;
}

Outcome trial_run(const Trial *trial, Client *client, Error *detail) {
    _cleanup_(remove_request_clear) RemoveRequest request = {0};
    _cleanup_(remove_reply_clear) RemoveReply reply = {0};

    int r = record(trial, client, &request.recording, detail);
    if (r < 0)
        return r == -ELIBACC ? OUTCOME_UNCHECKED : OUTCOME_FAILED;

    Outcome outcome = judge(trial, request.recording, detail);
    if (outcome == OUTCOME_FAILED)
        return error_set(detail, outcome, "%s; see %s", detail->text, request.recording);

    client_call(client, "Remove", &remove_request_schema, &request, &remove_reply_schema, &reply,
                &(Error){0});
    return outcome;
}

#include "daemon/control/methods.h"

#include <utlist.h>

#include "common/text.h"
#include "daemon/control/server.h"
#include "daemon/group/groups.h"
#include "daemon/session/attach.h"
#include "proto/varlink.h"

void call_fail_errno(Call *call, int code, const Error *error) {
    call_fail(call,
              code == -EACCES   ? CONTROL_INTERFACE ".AccessDenied"
              : code == -EDQUOT ? CONTROL_INTERFACE ".LimitReached"
                                : CONTROL_INTERFACE ".Failed",
              error->text);
}

static void fail_oom(Call *call) {
    call_fail(call, CONTROL_INTERFACE ".Failed", "out of memory");
}

/* org.varlink.service */

typedef struct ServiceInfo {
    char *vendor, *product, *version, *url;
    Strings interfaces;
} ServiceInfo;

typedef struct Text {
    char *text;
} Text;

// clang-format off
static const Schema service_info_schema = SCHEMA(ServiceInfo,
    FIELD(ServiceInfo, vendor, "vendor"),
    FIELD(ServiceInfo, product, "product"),
    FIELD(ServiceInfo, version, "version"),
    FIELD(ServiceInfo, url, "url"),
    STRINGS_FIELD(ServiceInfo, interfaces, "interfaces"));
// clang-format on

static const Schema interface_schema = SCHEMA(Text, FIELD(Text, text, "interface"));
static const Schema description_schema = SCHEMA(Text, FIELD(Text, text, "description"));

static const char *describe_interface(const char *name) {
    if (streq(name, CONTROL_INTERFACE))
        return control_description;
    return streq(name, SERVICE_INTERFACE) ? service_description : NULL;
}

static void method_get_info(Call *call, _unused_ void *request) {
    char *interfaces[] = {SERVICE_INTERFACE, CONTROL_INTERFACE};

    call_reply(
        call, &service_info_schema,
        &(ServiceInfo){
            "pttrace", "pttraced", PTTRACE_VERSION, "", {interfaces, ELEMENTSOF(interfaces)}});
}

static void method_get_description(Call *call, void *request) {
    const char *name = ((Text *)request)->text, *description = describe_interface(name);

    if (description)
        call_reply(call, &description_schema, &(Text){(char *)description});
    else
        call_refuse(call, SERVICE_INTERFACE ".InterfaceNotFound", "interface", name, NULL);
}

/* io.pttrace.control */

static void fail_attach(Call *call, int code, const Error *error) {
    static const struct {
        int code;
        const char *name;
    } errors[] = {
        {-ESRCH, CONTROL_INTERFACE ".NoSuchProcess"},
        {-EALREADY, CONTROL_INTERFACE ".AlreadyAttached"},
        {-EEXIST, CONTROL_INTERFACE ".NameTaken"},
        {-EINVAL, CONTROL_INTERFACE ".InvalidOption"},
        {-EOPNOTSUPP, CONTROL_INTERFACE ".EngineUnavailable"},
    };

    for (size_t i = 0; i < ELEMENTSOF(errors); i++)
        if (errors[i].code == code) {
            call_fail(call, errors[i].name, error->text);
            return;
        }
    call_fail_errno(call, code, error);
}

static void on_attached(void *context, int result, Session *session, const Error *error) {
    _cleanup_(session_info_clear) SessionInfo info = {0};

    if (result < 0)
        fail_attach(context, result, error);
    else if (session_describe(session, &info) < 0)
        fail_oom(context);
    else
        call_reply(context, &attach_reply_schema, &(AttachReply){info, session->notes});
}

static int describe_all(const SessionList *sessions, SessionInfos *ret) {
    ARRAY_FOREACH(session, sessions)
        if (ARRAY_PUSH(ret, (SessionInfo){0}) < 0 ||
            session_describe(*session, &ret->items[ret->count - 1]) < 0)
            return -ENOMEM;
    return 0;
}

static void on_group_attached(void *call, int result, const Watch *watch, const Error *error) {
    _cleanup_(array_clear) SessionList sessions = {0};
    _cleanup_(list_reply_clear) ListReply list = {0};

    if (result < 0)
        fail_attach(call, result, error);
    else if (watch_list_sessions(watch, &sessions) < 0 ||
             describe_all(&sessions, &list.sessions) < 0)
        fail_oom(call);
    else if (list.sessions.count == 0)
        fail_attach(call, -ESRCH,
                    &(Error){"the group is followed, but its first sessions have ended"});
    else
        call_reply(call, &attach_reply_schema,
                   &(AttachReply){list.sessions.items[0], watch->opening.notes, list.sessions});
}

static int attach_group(Call *call, AttachRequest *request, Error *error) {
    _cleanup_(watch_plan_clear) WatchPlan plan = {.request = TAKE_STRUCT(*request)};

    if (schema_copy(&credentials_schema, &call->caller, &plan.owner) < 0)
        return error_oom(error);
    return watch_start(call->server->groups, &plan, NULL, on_group_attached, call, error);
}

static void method_attach(Call *call, void *parameters) {
    AttachRequest *request = parameters;
    Error error;

    if (!request->pid && !attach_request_is_for_group(request)) {
        call_fail(call, CONTROL_INTERFACE ".InvalidOption", "give pid or unit");
        return;
    }

    int r = attach_request_is_for_group(request)
                ? attach_group(call, request, &error)
                : attach_start(call->server->sessions, &call->caller, request, NULL, on_attached,
                               call, &error);
    if (r < 0)
        fail_attach(call, r, &error);
}

static void method_list(Call *call, _unused_ void *request) {
    _cleanup_(array_clear) SessionList sessions = {0};
    _cleanup_(list_reply_clear) ListReply reply = {0};

    int r = sessions_select(call->server->sessions, &call->caller, &(Selector){0}, &sessions);
    if (r < 0 || describe_all(&sessions, &reply.sessions) < 0)
        fail_oom(call);
    else
        call_reply(call, &list_reply_schema, &reply);
}

static void method_watch(Call *call, _unused_ void *request) {
    if (!call->more || call->oneway) {
        call_fail(call, SERVICE_INTERFACE ".ExpectedMore", NULL);
        return;
    }
    call_begin_stream(call);
    call_stream(call, &watch_reply_schema, &(WatchReply){WATCH_WATCHING});
}

void methods_tell_watchers(SessionObserver *self, const WatchReply *reply) {
    Call *call;

    DL_FOREACH(CONTAINER_OF(self, Server, observer)->streams, call)
        if (credentials_cover(&call->caller, reply->session.owner))
            call_stream(call, &watch_reply_schema, reply);
}

/* The right that each takes. Which sessions a call then reaches depends on who is calling. */
static const struct Method {
    const char *name;
    Right right;
    const Schema *parameters;
    MethodHandler *handle;
} methods[] = {
    {SERVICE_INTERFACE ".GetInfo", RIGHT_CONNECT, &empty_schema, method_get_info},
    {SERVICE_INTERFACE ".GetInterfaceDescription", RIGHT_CONNECT, &interface_schema,
     method_get_description},
    {CONTROL_INTERFACE ".Attach", RIGHT_RECORD, &attach_request_schema, method_attach},
    {CONTROL_INTERFACE ".Snapshot", RIGHT_TRIGGER, &snapshot_request_schema, method_snapshot},
    {CONTROL_INTERFACE ".Stop", RIGHT_RECORD, &stop_request_schema, method_stop},
    {CONTROL_INTERFACE ".Arm", RIGHT_TRIGGER, &arm_request_schema, method_arm},
    {CONTROL_INTERFACE ".List", RIGHT_RECORD, &empty_schema, method_list},
    {CONTROL_INTERFACE ".Recordings", RIGHT_RECORD, &recordings_request_schema, method_recordings},
    {CONTROL_INTERFACE ".Remove", RIGHT_RECORD, &remove_request_schema, method_remove},
    {CONTROL_INTERFACE ".Watch", RIGHT_RECORD, &empty_schema, method_watch},
    {CONTROL_INTERFACE ".Counters", RIGHT_COUNTERS, &empty_schema, method_counters},
    {CONTROL_INTERFACE ".Diagnose", RIGHT_RECORD, &empty_schema, method_diagnose},
};

static const struct Method *find_method(const char *name) {
    for (size_t i = 0; i < ELEMENTSOF(methods); i++)
        if (streq(methods[i].name, name))
            return &methods[i];
    return NULL;
}

const Schema *methods_parameters(const char *name) {
    const struct Method *method = find_method(name);

    return method ? method->parameters : NULL;
}

/* Of schema_read()'s error. A key that we know holds no colon, but an unknown one may. */
static Error key_at_fault(const Error *error) {
    Error key = *error;
    char *end = strstr(key.text, ": unknown key") ?: strchr(key.text, ':');

    if (!end)
        return (Error){"parameters"};
    *end = '\0';
    return key;
}

static void invoke(Call *call, const struct Method *method, json_object *parameters) {
    _cleanup_free_ void *request = calloc(1, method->parameters->size + 1);
    Error error;

    if (!request) {
        fail_oom(call);
        return;
    }
    call->role = role_of_caller(&call->caller, call->server->alerts_user);
    if (!role_has(call->role, method->right)) {
        call_fail(call, CONTROL_INTERFACE ".AccessDenied",
                  "the alert receiver's account may only snapshot, arm and read counters");
        return;
    }
    if (schema_read(method->parameters, parameters, UNKNOWN_KEYS_REFUSED, request, &error) < 0) {
        call_refuse(call, SERVICE_INTERFACE ".InvalidParameter", "parameter",
                    key_at_fault(&error).text, error.text);
        return;
    }
    method->handle(call, request);
    schema_clear(method->parameters, request);
}

void methods_dispatch(Call *call, const char *method, json_object *parameters) {
    const struct Method *found = find_method(method);
    if (found) {
        invoke(call, found, parameters);
        return;
    }

    const char *dot = strrchr(method, '.');
    _cleanup_free_ char *interface = dot ? strndup(method, (size_t)(dot - method)) : NULL;
    if (interface && !describe_interface(interface))
        call_refuse(call, SERVICE_INTERFACE ".InterfaceNotFound", "interface", interface, NULL);
    else
        call_refuse(call, SERVICE_INTERFACE ".MethodNotFound", "method", method, NULL);
}

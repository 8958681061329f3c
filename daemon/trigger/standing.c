#include "daemon/trigger/standing.h"

#include <systemd/sd-id128.h>
#include <utlist.h>

#include "common/io.h"
#include "common/text.h"

#define ORDERS_FILE ".triggers"
#define ORDERS_MAX_BYTES (256 * MIB)

typedef struct Order {
    uid_t owner;
    char *group; /* Or else it is for this process: */
    pid_t pid;
    uint64_t process_start;
    char *spec;
    bool slow;
    uint64_t stall_ns;   /* Then `spec` is only for messages. */
    uint64_t expires_ns; /* 0 for never. */
    Occasion occasion;
} Order;

/* Pids and times mean nothing after a reboot. */
typedef struct Orders {
    char *boot;
    ARRAY(Order) all;
} Orders;

// clang-format off
static const Schema order_schema = SCHEMA(Order,
    FIELD(Order, owner, "owner"),
    FIELD(Order, group, "group", .optional = true),
    FIELD(Order, pid, "pid"),
    FIELD(Order, process_start, "processStart"),
    FIELD(Order, spec, "spec"),
    FIELD(Order, slow, "slow"),
    FIELD(Order, stall_ns, "stallNs", .optional = true),
    FIELD(Order, expires_ns, "expiresNs"),
    FIELD(Order, occasion.reason, "reason", .optional = true),
    FIELD(Order, occasion.labels, "labels"),
    OBJECT_FIELD(Order, occasion.alert, "alert", manifest_alert_schema, .optional = true));

static const Schema orders_schema = SCHEMA(Orders,
    FIELD(Orders, boot, "boot"),
    OBJECTS_FIELD(Orders, all, "orders", order_schema));
// clang-format on

struct Standing {
    TriggerHub *hub;
    Sessions *sessions;
    Orders orders;
    Lane saves;
    bool stopping;
};

DEFINE_CLEANUP(Standing *, standing_free)

static bool is_for_same(const Order *a, const Order *b) {
    if (a->owner != b->owner)
        return false;
    if (a->group || b->group)
        return a->group && b->group && streq(a->group, b->group);
    return a->pid == b->pid && a->process_start == b->process_start;
}

static bool has_expired(const Order *order, _unused_ const Order *other) {
    return order->expires_ns && order->expires_ns <= clock_ns(RECORDING_CLOCK);
}

static bool has_lost_process(const Order *order, _unused_ const Order *other) {
    _cleanup_(target_close) Target target = TARGET_NONE;
    Error ignored;

    return !order->group && target_open(order->pid, &target, &ignored) == -ESRCH;
}

static void drop(Standing *standing, bool (*goes)(const Order *, const Order *),
                 const Order *other) {
    size_t count = TAKE(standing->orders.all.count, 0);

    for (Order *order = standing->orders.all.items; count > 0; order++, count--)
        if (goes(order, other))
            schema_clear(&order_schema, order);
        else
            standing->orders.all.items[standing->orders.all.count++] = *order;
}

static int load(Standing *standing, Error *error) {
    _cleanup_json_ json_object *json = NULL;
    _cleanup_free_ char *text = NULL;

    int r = read_text_at(standing->sessions->store->fd, ORDERS_FILE, ORDERS_MAX_BYTES, &text);
    if (r < 0)
        return r == -ENOENT ? 0 : error_set_errno(error, r, "cannot read it");

    r = json_parse_object((Bytes){(const uint8_t *)text, strlen(text)}, &json, error);
    return r < 0
               ? r
               : schema_read(&orders_schema, json, UNKNOWN_KEYS_IGNORED, &standing->orders, error);
}

int standing_new(TriggerHub *hub, Sessions *sessions, Standing **ret, Error *error) {
    _cleanup_(standing_freep) Standing *standing = malloc(sizeof(*standing));
    char boot[SD_ID128_STRING_MAX];
    sd_id128_t id = SD_ID128_NULL;

    if (!standing)
        return error_oom(error);
    *standing = (Standing){hub, sessions, .saves = {sessions->jobs, POOL_FILES, geteuid()}};
    if (load(standing, error) < 0)
        log_about(NULL, LOG_WARNING, "ignoring " ORDERS_FILE ": %s", error->text);

    sd_id128_get_boot(&id);
    if (!streq(standing->orders.boot ?: "", sd_id128_to_string(id, boot)))
        schema_clear(&orders_schema, &standing->orders);
    if (text_assign(&standing->orders.boot, boot) < 0)
        return error_oom(error);

    drop(standing, has_lost_process, NULL);
    *ret = TAKE_PTR(standing);
    return 0;
}

void standing_stop(Standing *standing) {
    standing->stopping = true;
}

void standing_free(Standing *standing) {
    if (standing)
        schema_clear(&orders_schema, &standing->orders);
    free(standing);
}

typedef struct Save {
    Standing *standing;
    json_object *json;
    void (*saved)(void *context);
    void *context;
} Save;

static void save_prepare(void *state) {
    Save *save = state;

    drop(save->standing, has_expired, NULL);
    save->json = schema_write(&orders_schema, &save->standing->orders);
}

static int save_run(void *state, _unused_ Error *error) {
    Save *save = state;
    int dir_fd = save->standing->sessions->store->fd;
    const char *text = save->json ? json_to_line(save->json) : NULL;
    _cleanup_close_ int fd =
        openat(dir_fd, ORDERS_FILE ".new", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    if (!text || fd < 0 || write_all(fd, text, strlen(text)) < 0 ||
        renameat(dir_fd, ORDERS_FILE ".new", dir_fd, ORDERS_FILE) < 0)
        log_about(NULL, LOG_WARNING, "armed triggers will not outlast the daemon: %m");
    return 0;
}

static void save_finish(void *state, _unused_ int result, _unused_ const Error *error) {
    Save *save = state;

    json_object_put(save->json);
    if (save->saved)
        save->saved(save->context);
}

void standing_save(Standing *standing, void (*saved)(void *context), void *context) {
    static const JobType type = {sizeof(Save), save_prepare, save_run, save_finish};

    lane_submit(&standing->saves, &type, &(Save){standing, NULL, saved, context});
}

static void carry_out(const Order *order, Triggers *triggers) {
    uint64_t now = clock_ns(RECORDING_CLOCK);
    Strings one = {(char **)&order->spec, 1};
    FunctionSpecs specs = order->stall_ns ? (FunctionSpecs){.on_stall_ns = order->stall_ns}
                          : order->slow   ? (FunctionSpecs){.on_slow = one}
                                          : (FunctionSpecs){one};
    ArmRequest request = {&specs, false, order->expires_ns ? order->expires_ns - now : 0,
                          order->occasion};
    Error error;

    if ((!order->expires_ns || order->expires_ns > now) &&
        triggers_arm(triggers, &request, NULL, NULL, &error) < 0)
        session_notice(triggers->session, "%s is not armed: %s", order->spec, error.text);
}

static Order subject_of(const Session *session, bool group) {
    return (Order){session->tracee.owner.uid, group ? session->group.name : NULL,
                   session->tracee.target.pid, session->tracee.process_start};
}

static bool reaches(const Order *order, const Session *session) {
    Order subject = subject_of(session, order->group);

    return session->phase == PHASE_RECORDING && is_for_same(order, &subject);
}

/* Returns 1 if the order is new, and 0 if it has prolonged another. */
static int merge(Standing *standing, const Order *order) {
    Order copy = {0};
    size_t siblings = 0;

    if (ARRAY_RESERVE(&standing->orders.all, 1) < 0 || schema_copy(&order_schema, order, &copy) < 0)
        return -ENOMEM;
    ARRAY_FOREACH(known, &standing->orders.all) {
        if (!is_for_same(known, order))
            continue;
        siblings += !has_expired(known, NULL);
        if (known->slow != order->slow || known->stall_ns != order->stall_ns ||
            !streq(known->spec, order->spec))
            continue;

        /* One that is for good stays as it is when an alert asks for it for a time. */
        bool is_new = has_expired(known, NULL);
        if (known->expires_ns || !order->expires_ns) {
            copy.expires_ns = copy.expires_ns ? MAX(copy.expires_ns, known->expires_ns) : 0;
            copy = TAKE(*known, copy);
        }
        schema_clear(&order_schema, &copy);
        return is_new;
    }
    if (siblings < MAX_FUNCTION_TRIGGERS)
        return ARRAY_PUSH(&standing->orders.all, copy) + 1;
    schema_clear(&order_schema, &copy);
    return -E2BIG;
}

static int add(Standing *standing, Order order, const ArmRequest *request) {
    const FunctionSpecs *specs = request->specs;
    Session *session;

    order.expires_ns = request->duration_ns ? clock_ns(RECORDING_CLOCK) + request->duration_ns : 0;
    order.occasion = request->occasion;
    for (size_t i = 0, count = function_specs_count(specs); i < count + (specs->on_stall_ns != 0);
         i++) {
        order.slow = i >= specs->on_call.count;
        order.stall_ns = i == count ? specs->on_stall_ns : 0;
        order.spec = i == count   ? "--on-stall"
                     : order.slow ? specs->on_slow.items[i - specs->on_call.count]
                                  : specs->on_call.items[i];
        int r = merge(standing, &order);
        if (r < 0)
            return r;

        /* For the processes that have joined since the request came. */
        DL_FOREACH(standing->sessions->list, session)
            if (r > 0 && order.group && reaches(&order, session))
                carry_out(&order, triggers_of(standing->hub, session));
    }
    return 0;
}

int standing_add_for_session(Standing *standing, const Session *session,
                             const ArmRequest *request) {
    return add(standing, subject_of(session, false), request);
}

int standing_add_for_group(Standing *standing, uid_t owner, const char *group,
                           const ArmRequest *request) {
    return add(standing, (Order){owner, (char *)group}, request);
}

void standing_carry_out(Triggers *triggers) {
    ARRAY_FOREACH(order, &triggers->hub->standing->orders.all)
        if (reaches(order, triggers->session))
            carry_out(order, triggers);
}

static void cancel(Standing *standing, const Order *subject) {
    size_t count = standing->orders.all.count;

    if (!standing->stopping)
        drop(standing, is_for_same, subject);
    if (standing->orders.all.count < count)
        standing_save(standing, NULL, NULL);
}

void standing_cancel_for_session(Standing *standing, const Session *session) {
    Order subject = subject_of(session, false);

    cancel(standing, &subject);
}

void standing_cancel_for_group(Standing *standing, uid_t owner, const char *group) {
    cancel(standing, &(Order){owner, (char *)group});
}

/*
 * Reads goroutines while the process runs. At any moment one may be woken, or have its stack moved
 * by the collector. So it counts only if its fields are the same before, between and after two
 * copies of its stack, and those copies agree.
 */
#include "common/runtimes/go/go.h"

_Static_assert((int)GO_LAYOUT_WORDS <= RUNTIME_LAYOUT_WORDS, "the layout must fit");

/* The collector sets this bit in the status while it looks at the stack. */
enum { STATUS_SCANNED = 0x1000 };

enum { ATTEMPTS = 3 };

/* All are words, so that two can be compared as bytes. */
typedef struct Fields {
    uint64_t stack_low, stack_high, sp, ip, bp, id, status, reason, runs;
} Fields;

static bool read_memory(const RuntimeView *view, uint64_t address, void *ret, size_t size) {
    return view->memory.read(view->memory.context, address, ret, size);
}

static bool read_variable(const RuntimeView *view, unsigned variable, uint64_t *ret) {
    return read_memory(view, view->bias + view->binary->layout[variable], ret, sizeof(*ret));
}

static bool go_is_loaded(const RuntimeView *view) {
    char magic[sizeof(GO_BUILD_MAGIC) - 1];

    return read_memory(view, view->bias + view->binary->version_address, magic, sizeof(magic)) &&
           memcmp(magic, GO_BUILD_MAGIC, sizeof(magic)) == 0;
}

/* The runtime sets the array before the length, so in this order the array is long enough. */
static int go_list_goroutines(const RuntimeView *view, GoroutineList *list) {
    uint64_t length, array;

    if (!read_variable(view, GO_LIST_LENGTH, &length) || !read_variable(view, GO_LIST, &array) ||
        length > UINT32_MAX)
        return -EFAULT;

    size_t count = MIN(length, MAX_GOROUTINES);
    list->addresses.count = 0;
    if (ARRAY_RESERVE(&list->addresses, count) < 0)
        return -ENOMEM;
    if (count > 0 && !read_memory(view, array, list->addresses.items, count * sizeof(uint64_t)))
        return -EFAULT;

    list->addresses.count = count;
    list->left_out = (uint32_t)(length - count);
    return 0;
}

static uint64_t word_at(const uint8_t *bytes, uint64_t offset) {
    uint64_t word;

    memcpy(&word, bytes + offset, sizeof(word));
    return word;
}

static bool read_fields(const RuntimeView *view, uint64_t address, Fields *ret) {
    const uint64_t *layout = view->binary->layout;
    uint8_t bytes[GO_MAX_GOROUTINE_BYTES];
    size_t size = 0;

    for (unsigned field = GO_STACK_LOW; field <= GO_RUNS; field++)
        size = MAX(size, layout[field] + sizeof(uint64_t));
    if (!read_memory(view, address, bytes, size))
        return false;

    *ret = (Fields){
        .stack_low = word_at(bytes, layout[GO_STACK_LOW]),
        .stack_high = word_at(bytes, layout[GO_STACK_HIGH]),
        .sp = word_at(bytes, layout[GO_SAVED_SP]),
        .ip = word_at(bytes, layout[GO_SAVED_IP]),
        .bp = word_at(bytes, layout[GO_SAVED_BP]),
        .id = word_at(bytes, layout[GO_ID]),
        .status = (uint32_t)word_at(bytes, layout[GO_STATUS]) & ~(uint32_t)STATUS_SCANNED,
        .reason = bytes[layout[GO_REASON]],
        .runs = bytes[layout[GO_RUNS]],
    };
    return true;
}

static bool is_unchanged(const RuntimeView *view, uint64_t address, const Fields *before) {
    Fields now;

    return read_fields(view, address, &now) && memcmp(&now, before, sizeof(now)) == 0;
}

/* -EAGAIN if it has moved. */
static int read_once(const RuntimeView *view, uint64_t address, Goroutine *goroutine) {
    Fields fields;

    if (!read_fields(view, address, &fields))
        return -EFAULT;
    if (fields.status != view->binary->layout[GO_STATUS_WAITING])
        return 0;
    if (fields.sp < fields.stack_low || fields.sp >= fields.stack_high)
        return -EAGAIN;

    size_t size = MIN(fields.stack_high - fields.sp, MAX_GOROUTINE_STACK_BYTES);
    if (ARRAY_RESERVE(&goroutine->room, 2 * size) < 0)
        return -ENOMEM;

    uint8_t *first = goroutine->room.items, *second = first + size;
    if (!read_memory(view, fields.sp, first, size) || !is_unchanged(view, address, &fields) ||
        !read_memory(view, fields.sp, second, size) || !is_unchanged(view, address, &fields) ||
        memcmp(first, second, size) != 0)
        return -EAGAIN;

    /* What it has saved is a return address, and a caller goes by the last byte of its call. */
    goroutine->reason = (uint8_t)fields.reason;
    goroutine->machine = (Machine){.stack_address = fields.sp, {first, size}};
    machine_set(&goroutine->machine, REGISTER_IP, fields.ip - 1);
    machine_set(&goroutine->machine, REGISTER_SP, fields.sp);
    machine_set(&goroutine->machine, REGISTER_BP, fields.bp);
    return 1;
}

static int go_read_goroutine(const RuntimeView *view, uint64_t address, Goroutine *goroutine) {
    int r = -EAGAIN;

    for (int attempt = 0; attempt < ATTEMPTS && r == -EAGAIN; attempt++)
        r = read_once(view, address, goroutine);
    return r;
}

static ParkReason go_name_reason(const RuntimeView *view, uint8_t reason) {
    const uint64_t *layout = view->binary->layout;
    struct {
        uint64_t address, length;
    } string;
    ParkReason name = {""};

    if (reason >= layout[GO_REASON_COUNT] ||
        !read_memory(view, view->bias + layout[GO_REASONS] + reason * sizeof(string), &string,
                     sizeof(string)) ||
        string.length >= sizeof(name.text) ||
        !read_memory(view, string.address, name.text, string.length))
        return (ParkReason){""};
    return name;
}

static const GoroutineReader reader = {go_is_loaded, go_list_goroutines, go_read_goroutine,
                                       go_name_reason};

const RuntimeType go_runtime = {go_recognise, .read_layout = go_read_layout, .goroutines = &reader};

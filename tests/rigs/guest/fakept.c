// SPDX-License-Identifier: GPL-2.0
/*
 * A stand-in "intel_pt" PMU, FOR A THROW-AWAY QEMU GUEST ONLY.
 *
 * The perf core, its AUX rings, sideband and filters are the kernel's own; only the CPU's part is
 * pretended. What a traced thread writes to /dev/fakept lands in its ring, as if the CPU had put
 * it there. As with the hardware, the ring's head is published only when the event stops.
 * Only overwrite mode exists, and address filters are reported but drop no bytes.
 */
#include <linux/anon_inodes.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "fakept.h"

static bool guest_only;
module_param(guest_only, bool, 0);
MODULE_PARM_DESC(guest_only, "Must be set, as a guard against a stray insmod");

/* Clearing these poses as an older CPU: Broadwell has none of them. */
static uint psb_cyc = 1, mtc = 1, topa_multiple_entries = 1;
module_param(psb_cyc, uint, 0644);
module_param(mtc, uint, 0644);
module_param(topa_multiple_entries, uint, 0644);

/* Clearing these poses as a CPU under VMXON, as Linux 5.10, and as a kernel that takes no range. */
static uint writes_trace = 1, absolute_filters = 1, file_filters = 1;
module_param(writes_trace, uint, 0644);
module_param(absolute_filters, uint, 0644);
module_param(file_filters, uint, 0644);

/* Bit n says that the value n is legal. These are Skylake's. */
#define MTC_PERIODS 0x249
#define CYCLE_THRESHOLDS 0x3fff
#define PSB_PERIODS 0x3f

typedef struct Ring {
    void **pages;
    size_t size;
    size_t offset; /* of the next byte */
} Ring;

/* Its event is set while a traced thread runs on that CPU. */
static DEFINE_PER_CPU(struct perf_output_handle, output);

static void ring_append(Ring *ring, const u8 *data, size_t size) {
    while (size > 0) {
        size_t in_page = offset_in_page(ring->offset);
        size_t n = size < PAGE_SIZE - in_page ? size : PAGE_SIZE - in_page;

        memcpy(ring->pages[ring->offset >> PAGE_SHIFT] + in_page, data, n);
        ring->offset = (ring->offset + n) & (ring->size - 1);
        data += n;
        size -= n;
    }
}

/* A CPU starts each ring like this. We do so only for a thread that opened its own event, as the
 * other rings are to hold just what the tests feed them. */
static void write_first_psb(const struct perf_event *event, Ring *ring) {
    static const u8 psb[] = {2,    0x82, 2,    0x82, 2,    0x82, 2,    0x82, 2,
                             0x82, 2,    0x82, 2,    0x82, 2,    0x82, 2,    0x23};

    if (writes_trace && event->owner == event->hw.target && ring->offset == 0)
        ring_append(ring, psb, sizeof(psb));
}

static void event_start(struct perf_event *event, int mode) {
    struct perf_output_handle *handle = this_cpu_ptr(&output);
    Ring *ring = perf_aux_output_begin(handle, event);

    event->hw.state = ring ? 0 : PERF_HES_STOPPED;
    if (!ring)
        return;
    ring->offset = handle->head & (ring->size - 1);
    write_first_psb(event, ring);
    perf_event_addr_filters_sync(event);
}

static void event_stop(struct perf_event *event, int mode) {
    struct perf_output_handle *handle = this_cpu_ptr(&output);
    Ring *ring;

    if (event->hw.state == PERF_HES_STOPPED)
        return;
    event->hw.state = PERF_HES_STOPPED;
    if (handle->event != event)
        return;

    /* The real driver reports an offset as the head, and the whole ring as the size. */
    ring = perf_get_aux(handle);
    smp_wmb();
    handle->head = ring->offset;
    perf_aux_output_end(handle, ring->size);
}

static int event_add(struct perf_event *event, int mode) {
    if (this_cpu_ptr(&output)->event)
        return -EBUSY;
    event->hw.state = PERF_HES_STOPPED;
    if (!(mode & PERF_EF_START))
        return 0;
    event_start(event, 0);
    return event->hw.state ? -EINVAL : 0;
}

static void event_ignore(struct perf_event *event) {
}

static bool field_is_legal(u64 config, u64 field, uint legal_values) {
    return legal_values & BIT((config & field) >> __ffs(field));
}

/* Refuses what the real driver would. */
static bool config_is_valid(u64 config) {
    u64 known = FAKEPT_PASSTHROUGH | FAKEPT_TSC | FAKEPT_NORETCOMP;

    if (config & FAKEPT_PASSTHROUGH)
        known |= FAKEPT_BRANCH;
    if (psb_cyc)
        known |= FAKEPT_CYC | FAKEPT_CYC_THRESH | FAKEPT_PSB_PERIOD;
    if (mtc)
        known |= FAKEPT_MTC | FAKEPT_MTC_PERIOD;
    return !(config & ~known) && field_is_legal(config, FAKEPT_MTC_PERIOD, MTC_PERIODS) &&
           field_is_legal(config, FAKEPT_CYC_THRESH, CYCLE_THRESHOLDS) &&
           field_is_legal(config, FAKEPT_PSB_PERIOD, PSB_PERIODS);
}

static int event_init(struct perf_event *event) {
    if (event->attr.type != (u32)event->pmu->type)
        return -ENOENT;
    return config_is_valid(event->attr.config) ? 0 : -EINVAL;
}

static void *ring_new(struct perf_event *event, void **pages, int page_count, bool overwrite) {
    bool fits = topa_multiple_entries || page_count <= SZ_4M / PAGE_SIZE;
    Ring *ring = page_count > 0 && fits && overwrite ? kzalloc(sizeof(*ring), GFP_KERNEL) : NULL;

    if (ring) {
        ring->pages = pages;
        ring->size = (size_t)page_count << PAGE_SHIFT;
    }
    return ring;
}

static void ring_free(void *ring) {
    kfree(ring);
}

static int filters_validate(struct list_head *filters) {
    struct list_head *link;
    int count = 0;

    for (link = filters->next; link != filters; link = link->next) {
        const struct perf_addr_filter *filter = list_entry(link, struct perf_addr_filter, entry);

        if (filter->size == 0 || filter->action == PERF_ADDR_FILTER_ACTION_START ||
            ++count > FAKEPT_MAX_RANGES)
            return -EOPNOTSUPP;
        if (!(filter->path.dentry ? file_filters : absolute_filters))
            return -EINVAL;
    }
    return 0;
}

static ssize_t show_text(struct device *device, struct device_attribute *attribute, char *text) {
    return sysfs_emit(text, "%s\n",
                      (char *)container_of(attribute, struct dev_ext_attribute, attr)->var);
}

/* A capability that shows `value` while `*parameter` is set, and 0 otherwise. */
typedef struct Capability {
    struct device_attribute attribute;
    const uint *parameter;
    uint value;
} Capability;

static ssize_t show_capability(struct device *device, struct device_attribute *attribute,
                               char *text) {
    const Capability *capability = container_of(attribute, Capability, attribute);

    return sysfs_emit(text, "%x\n", *capability->parameter ? capability->value : 0);
}

#define TEXT(name, text) \
    (&(struct dev_ext_attribute){__ATTR(name, 0444, show_text, NULL), text}.attr.attr)
#define CAPABILITY(name, parameter, value) \
    (&(Capability){__ATTR(name, 0444, show_capability, NULL), &(parameter), value}.attribute.attr)

static struct attribute *format_attributes[] = {
    TEXT(pt, "config:0"),
    TEXT(cyc, "config:1"),
    TEXT(pwr_evt, "config:4"),
    TEXT(fup_on_ptw, "config:5"),
    TEXT(mtc, "config:9"),
    TEXT(tsc, "config:10"),
    TEXT(noretcomp, "config:11"),
    TEXT(ptw, "config:12"),
    TEXT(branch, "config:13"),
    TEXT(mtc_period, "config:14-17"),
    TEXT(cyc_thresh, "config:19-22"),
    TEXT(psb_period, "config:24-27"),
    TEXT(event, "config:31"),
    TEXT(notnt, "config:55"),
    NULL,
};

static struct attribute *caps_attributes[] = {
    CAPABILITY(psb_cyc, psb_cyc, 1),
    CAPABILITY(psb_periods, psb_cyc, PSB_PERIODS),
    CAPABILITY(cycle_thresholds, psb_cyc, CYCLE_THRESHOLDS),
    CAPABILITY(mtc, mtc, 1),
    CAPABILITY(mtc_periods, mtc, MTC_PERIODS),
    CAPABILITY(topa_multiple_entries, topa_multiple_entries, 1),
    TEXT(cr3_filtering, "1"),
    TEXT(event_trace, "0"),
    TEXT(ip_filtering, "1"),
    TEXT(max_subleaf, "1"),
    TEXT(num_address_ranges, __stringify(FAKEPT_MAX_RANGES)),
    TEXT(output_subsys, "0"),
    TEXT(payloads_lip, "0"),
    TEXT(power_event_trace, "0"),
    TEXT(ptwrite, "0"),
    TEXT(single_range_output, "1"),
    TEXT(tnt_disable, "0"),
    TEXT(topa_output, "1"),
    NULL,
};

static struct attribute *timing_attributes[] = {
    TEXT(max_nonturbo_ratio, "26"),
    TEXT(tsc_art_ratio, "216:2"),
    NULL,
};

static const struct attribute_group *attribute_groups[] = {
    &(struct attribute_group){.name = "format", .attrs = format_attributes},
    &(struct attribute_group){.name = "caps", .attrs = caps_attributes},
    &(struct attribute_group){.attrs = timing_attributes},
    NULL,
};

static struct pmu pmu = {
    .module = THIS_MODULE,
    .capabilities = PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE,
    .task_ctx_nr = perf_sw_context,
    .attr_groups = attribute_groups,
    .nr_addr_filters = FAKEPT_MAX_RANGES,
    .event_init = event_init,
    .add = event_add,
    .del = event_stop,
    .start = event_start,
    .stop = event_stop,
    .read = event_ignore,
    .setup_aux = ring_new,
    .free_aux = ring_free,
    .addr_filters_validate = filters_validate,
    .addr_filters_sync = event_ignore,
};

/* The bytes of a thread that is not being traced are lost, as they would be. */
static ssize_t device_write(struct file *file, const char __user *from, size_t size,
                            loff_t *position) {
    unsigned long flags;
    Ring *ring;
    u8 *data;

    if (size > SZ_1M)
        size = SZ_1M;
    data = vmemdup_user(from, size);
    if (IS_ERR(data))
        return PTR_ERR(data);

    local_irq_save(flags);
    ring = perf_get_aux(this_cpu_ptr(&output));
    if (ring)
        ring_append(ring, data, size);
    local_irq_restore(flags);
    kvfree(data);
    return (ssize_t)size;
}

static void describe(struct perf_output_handle *handle, FakeptState *state) {
    const Ring *ring = perf_get_aux(handle);
    struct list_head *link;
    int i = 0;

    if (!ring)
        return;
    state->tracing = 1;
    state->config = handle->event->attr.config;
    state->ring_size = ring->size;
    state->ranges_in_files = handle->event->addr_filters.nr_file_filters;

    /* The array keeps the ranges of earlier filters. As in the real driver, the list decides. */
    raw_spin_lock(&handle->event->addr_filters.lock);
    for (link = handle->event->addr_filters.list.next; link != &handle->event->addr_filters.list;
         link = link->next, i++) {
        state->ranges[i].start = handle->event->addr_filter_ranges[i].start;
        state->ranges[i].size = handle->event->addr_filter_ranges[i].size;
    }
    raw_spin_unlock(&handle->event->addr_filters.lock);
}

static ssize_t device_read(struct file *file, char __user *to, size_t size, loff_t *position) {
    FakeptState state = {0};
    unsigned long flags;

    if (size != sizeof(state))
        return -EINVAL;
    local_irq_save(flags);
    describe(this_cpu_ptr(&output), &state);
    local_irq_restore(flags);
    return copy_to_user(to, &state, size) ? -EFAULT : (ssize_t)size;
}

static long device_ioctl(struct file *file, unsigned int request, unsigned long argument) {
    static const struct file_operations none;

    return request == FAKEPT_POSE_AS_VM ? anon_inode_getfd("kvm-vm", &none, NULL, O_RDWR) : -ENOTTY;
}

static struct miscdevice device = {
    .name = "fakept",
    .minor = MISC_DYNAMIC_MINOR,
    .mode = 0666,
    .fops =
        &(const struct file_operations){
            .owner = THIS_MODULE,
            .read = device_read,
            .write = device_write,
            .unlocked_ioctl = device_ioctl,
        },
};

static int __init fakept_init(void) {
    int r;

    if (!guest_only || boot_cpu_has(X86_FEATURE_INTEL_PT))
        return -EINVAL;
    r = perf_pmu_register(&pmu, "intel_pt", -1);
    if (r < 0)
        return r;
    r = misc_register(&device);
    if (r < 0)
        perf_pmu_unregister(&pmu);
    return r;
}

/* There is no module_exit(): the guest powers off with the module in it. */
module_init(fakept_init);
MODULE_LICENSE("GPL");
MODULE_DESCRIPTION("Stand-in intel_pt PMU for tests in a QEMU guest");

// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps QEMU from hanging when the guest's kernel patches its own code.
 *
 * QEMU drops its translation of some code before it lets a write to that code through. If the other
 * virtual CPU runs the code in between, the old bytes are translated again, and that is kept. The
 * kernel patches by way of an int3 whenever a static key flips, as perf events and tracepoints make
 * them do. Both CPUs then trap for ever on an int3 that is no longer in memory.
 *
 * So this has each patch written twice. The second write drops what was translated during the
 * first, and what is translated during the second is right.
 */
#include <linux/kprobes.h>
#include <linux/module.h>

/* The registers have the arguments of text_poke_memcpy(), which goes on to write the same. */
static int write_early(struct kprobe *probe, struct pt_regs *registers) {
    memcpy((void *)registers->di, (const void *)registers->si, registers->dx);
    return 0;
}

static struct kprobe probe = {.symbol_name = "text_poke_memcpy", .pre_handler = write_early};

static int __init repoke_init(void) {
    return boot_cpu_has(X86_FEATURE_HYPERVISOR) ? register_kprobe(&probe) : -EINVAL;
}

/* There is no module_exit(): the guest powers off with the module in it. */
module_init(repoke_init);
MODULE_LICENSE("GPL");
MODULE_DESCRIPTION("Writes each patch of the kernel's code twice, for QEMU's sake");

/* The part of QEMU's plugin interface, version 1, that ptgen uses. Debian ships no header for it.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define QEMU_EXPORT __attribute__((visibility("default")))

enum { QEMU_PLUGIN_API_VERSION = 1, QEMU_CALLBACK_USES_NO_REGISTERS = 0 };

typedef uint64_t QemuPlugin;
typedef struct QemuBlock QemuBlock;
typedef struct QemuInstruction QemuInstruction;

typedef void QemuTranslateHook(QemuPlugin plugin, QemuBlock *block);
typedef void QemuExecuteHook(unsigned cpu, void *userdata);
typedef void QemuSyscallHook(QemuPlugin plugin, unsigned cpu, int64_t number, uint64_t a0,
                             uint64_t a1, uint64_t a2, uint64_t a3, uint64_t a4, uint64_t a5,
                             uint64_t a6, uint64_t a7);
typedef void QemuSyscallReturnHook(QemuPlugin plugin, unsigned cpu, int64_t number, int64_t result);
typedef void QemuExitHook(QemuPlugin plugin, void *userdata);

void qemu_plugin_register_vcpu_tb_trans_cb(QemuPlugin plugin, QemuTranslateHook *hook);
void qemu_plugin_register_vcpu_insn_exec_cb(QemuInstruction *instruction, QemuExecuteHook *hook,
                                            int flags, void *userdata);
void qemu_plugin_register_vcpu_syscall_cb(QemuPlugin plugin, QemuSyscallHook *hook);
void qemu_plugin_register_vcpu_syscall_ret_cb(QemuPlugin plugin, QemuSyscallReturnHook *hook);
void qemu_plugin_register_atexit_cb(QemuPlugin plugin, QemuExitHook *hook, void *userdata);

size_t qemu_plugin_tb_n_insns(const QemuBlock *block);
QemuInstruction *qemu_plugin_tb_get_insn(const QemuBlock *block, size_t index);
const void *qemu_plugin_insn_data(const QemuInstruction *instruction);
size_t qemu_plugin_insn_size(const QemuInstruction *instruction);
uint64_t qemu_plugin_insn_vaddr(const QemuInstruction *instruction);
void *qemu_plugin_insn_haddr(const QemuInstruction *instruction);
uint64_t qemu_plugin_start_code(void);

/* What a plugin provides. */
QEMU_EXPORT extern const int qemu_plugin_version;
QEMU_EXPORT int qemu_plugin_install(QemuPlugin plugin, const void *info, int argc, char **argv);

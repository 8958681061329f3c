/* Never run: the kernel that `ptgen --kernel` pretends to trace. The file serves as its kcore. */
#include "kernel.h"

#define BEGIN(name, address) .org address - KERNEL_SYSCALL; name:

    .text
BEGIN(entry_SYSCALL_64, KERNEL_SYSCALL)
    .globl __entry_text_start
__entry_text_start:
    call do_syscall_64
    sysretq

BEGIN(do_syscall_64, KERNEL_DISPATCH)
    call __x86_indirect_thunk_rax
    ret

BEGIN(__x86_indirect_thunk_rax, KERNEL_RETPOLINE)
    call 1f
    int3
1:  mov %rax, (%rsp)
    ret

BEGIN(sys_work, KERNEL_WORK)
    jz 1f
    nop
1:  ret

BEGIN(asm_common_interrupt, KERNEL_INTERRUPT)
    call handle_irq

/* Goes back to the program with its own frame still open. */
BEGIN(handle_irq, KERNEL_HANDLER)
    iretq

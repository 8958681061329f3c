/* Where the code of kernel.S lies. Assembly includes this too, so no enum. */
#pragma once

#define KERNEL_SYSCALL 0xffffffff81000000
#define KERNEL_DISPATCH (KERNEL_SYSCALL + 0x20)
#define KERNEL_RETPOLINE (KERNEL_SYSCALL + 0x40)
#define KERNEL_WORK (KERNEL_SYSCALL + 0x60)
#define KERNEL_INTERRUPT (KERNEL_SYSCALL + 0x80)
#define KERNEL_HANDLER (KERNEL_SYSCALL + 0xa0)
#define KERNEL_CALL_BYTES 5

/* Never run: code at known addresses, for tests that write their own PT packets. */
#include "shapes.h"

#define BEGIN(name, address) .org address - OUTER; .type name, @function; name:
#define END(name) .size name, . - name

    .text
BEGIN(outer, OUTER)
    call inner      /* +0 */
    call *%rax      /* +5 */
    syscall         /* +7 */
    jz .Lagain      /* +9 */
    jmp tail        /* +11 */
.Lagain:
    call inner      /* +13 */
    ret             /* +18 */
END(outer)

BEGIN(inner, INNER)
    jz .Lout        /* +0 */
    nop             /* +2 */
.Lout:
    ret             /* +3 */
END(inner)

BEGIN(tail, TAIL)
    jnz inner       /* +0 */
    jmp *%rax       /* +2 */
END(tail)

BEGIN(spin, SPIN)
    jmp spin
END(spin)

BEGIN(busy, BUSY)
    call leaf
    jmp busy
END(busy)
leaf:
    ret

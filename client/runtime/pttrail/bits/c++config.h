/*
 * pkg-config's flags for pttrail put this in front of libstdc++'s own header.
 *
 * With -finstrument-functions, clang takes the address of each function that it inlines. libstdc++
 * declares its strings as `extern template`, but exports none of their members that are always
 * inlined, so the link fails. This setting, which _GLIBCXX_ASSERTIONS also uses, has the compiler
 * make its own copies. Other templates stay extern: a second copy of a locale's facets can throw.
 */
#pragma GCC system_header
#include_next <bits/c++config.h>

#if defined(__clang__) && _GLIBCXX_EXTERN_TEMPLATE > 0
#undef _GLIBCXX_EXTERN_TEMPLATE
#define _GLIBCXX_EXTERN_TEMPLATE (-1)
#endif

pttrail(3) "pttrace"

# NAME

pttrail - record a program's calls for pttrace

# SYNOPSIS

```
#include <pttrail.h>

pttrail_name_t pttrail_name(const char *text);
void pttrail_begin(pttrail_name_t name);
void pttrail_end(pttrail_name_t name);
void pttrail_enter(pttrail_name_t name);
void pttrail_enter_at(pttrail_name_t name, const void *stack_pointer);
void pttrail_snapshot(const char *reason);

cc prog.c $(pkg-config --cflags --libs pttrail-gcc)
clang prog.c $(pkg-config --cflags --libs pttrail-clang)
```

# DESCRIPTION

Those flags are enough for *ptctl*(1) to record every call, within its
*--overhead*. They cost next to nothing until then. The package _pttrail_ serves
either compiler and records inlined calls too, but has no budget and slows the
program at all times. *PTTRAIL_SKIP* before a function leaves it out.

The functions are for spans that you place by hand, and for language runtimes.
Any thread or signal handler may call them, and they leave *errno* alone.

*pttrail_name*() interns a copy of _text_. Call it once, and keep the result.

*pttrail_begin*() and *pttrail_end*() mark a span, which shows like a call.
*PTTRAIL_SCOPE*(_name_) is a span to the end of the block.

*pttrail_enter*() marks an entry that needs no exit: it lasts until the thread's
next event that is not deeper in the stack. *pttrail_enter_at*() is for a runtime
that has a stack of its own.

*pttrail_snapshot*() asks the daemon for a recording, and does not wait for it.

# ENVIRONMENT

*PTTRAIL_FILE*
	Write the whole run to this file, with no daemon. *+*_PATH_ appends.
	After a crash, the last calls are in _PATH_*.rings*, which must stay beside it.

# SEE ALSO

*ptctl*(1), and _trail.md_ in _/usr/share/doc/pttrace/docs/_

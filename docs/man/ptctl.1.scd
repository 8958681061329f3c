ptctl(1) "pttrace"

# NAME

ptctl - record processes, and read what they did

# SYNOPSIS

*ptctl* [*--socket* _PATH_] _COMMAND_ [_OPTION_...] [_ARGUMENT_...]

# DESCRIPTION

*ptctl* has *pttraced*(8) keep the recent past of a process in memory, which
is a _session_. A snapshot writes that past to a directory, which is a
_recording_. Reading a recording needs no daemon, and *latest* stands for your
newest one.

*ptctl report* leads with a verdict: how the process crashed, or where a thread
stalled and the chain of causes that the kernel saw. Times of day are in UTC.
Tables of time by function follow.

Members of the group *pttrace* may record their own processes.

Sizes are powers of 1024, such as 4M, 4m or 4MiB. Durations need a unit, as in
500us, 1.5s or 5min. Every command takes *--help* and *--version*.

# COMMANDS

@HELP@

# EXIT STATUS

0 for success, 1 for a failure and 2 for a wrong call. *ptctl run* exits as its
command did.

# ENVIRONMENT

*PTTRACE_SOCKET*
	The daemon's socket, unless *--socket* is given.

*PTTRACE_TIMEOUT*
	How long the daemon may be silent before a command gives up: *30s* by
	default, and *0* for ever.

*DEBUGINFOD_URLS*
	Servers to ask for debug files.

*BROWSER*, *PTTRACE_UI*
	The browser that *ptctl view* starts, and the Perfetto UI that it opens.

*NO_COLOR*
	If set, there is no colour on a terminal either.

# SEE ALSO

*pttraced*(8), *pttraced.conf*(5), *pttrace-alerts*(8), *pttrail*(3)

The manual is in _/usr/share/doc/pttrace/_, or in the source's _docs/_.

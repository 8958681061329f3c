pttraced.conf(5) "pttrace"

# NAME

pttraced.conf - settings of pttraced, and sessions that are always on

# SYNOPSIS

_/etc/pttrace/pttraced.conf_++
_/etc/pttrace/sessions.d/\*.conf_

# DESCRIPTION

Lines are _key_ *=* _value_. A *#* or *;* at the start of a line or after a space
begins a comment. Spaces, quotes, the letter case of keys, CRLF and a byte-order
mark make no difference. Sizes and durations are as for *ptctl*(1). A bad line
is reported with its file and number.

# SETTINGS

The heading *[daemon]* is optional, and so is every key. Restart the daemon
after a change. _/usr/share/pttrace/pttraced.conf_ shows the defaults. A limit
with *-per-user* after its key bounds one user.

@SETTINGS@
# DROP-INS

Each file in _sessions.d_ keeps one systemd unit recorded. The heading *[session]*
is optional. Run *systemctl reload pttraced* after a change. A file that other
users can change is refused.

*unit*
	Required. It need not be running yet.

*user*
	The sessions' owner, who may read the recordings. The default is root.

*after-recording*, *after-recording-timeout*
	In place of the daemon's.

Each recording option of *ptctl attach* is a key too, without its dashes. A flag
takes *yes* or *no*.

```
unit = shop.service
user = shop
on-slow = handle_request:200ms
on-exit = yes
```

# SEE ALSO

*ptctl*(1), *pttraced*(8), and _configuration.md_ in _/usr/share/doc/pttrace/docs/_

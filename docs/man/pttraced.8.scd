pttraced(8) "pttrace"

# NAME

pttraced - flight recorder for Linux processes

# DESCRIPTION

@HELP@

# THE SERVICE

systemd starts *pttraced.service* at boot, or when a client connects to
*pttraced.socket*. Root may record any process, and members of the group
*pttrace* their own:

	```
	usermod -aG pttrace USER
	```

After a restart or an upgrade the daemon attaches to the same processes again,
with empty histories. To save a recorded unit's last moments when it fails, give it
*OnFailure=pttrace-snapshot@%n.service*.

# SIGNALS

*SIGHUP*
	Read _sessions.d_ again, as *systemctl reload pttraced* does.

*SIGTERM*, *SIGINT*
	Stop. The recorded processes go on.

# FILES

_/etc/pttrace/pttraced.conf_, _/etc/pttrace/sessions.d/_
	See *pttraced.conf*(5).

_/run/pttrace/control.sock_
	The control socket, which speaks Varlink.

_/var/lib/pttrace/_
	The recordings, by their owner's uid. Purging the package deletes them.

Without root, these are below *$XDG_CONFIG_HOME*, *$XDG_RUNTIME_DIR* and
*$XDG_STATE_HOME*.

# SEE ALSO

*ptctl*(1), *pttraced.conf*(5), *pttrace-alerts*(8)

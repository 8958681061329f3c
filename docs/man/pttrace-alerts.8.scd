pttrace-alerts(8) "pttrace"

# NAME

pttrace-alerts - turn alerts into recordings

# DESCRIPTION

@HELP@

# THE SERVICE

Any local user can reach the port, so it does not start without a token:

	```
	openssl rand -hex 32 | install -m 600 /dev/stdin /etc/pttrace/alerts.token
	systemctl enable --now pttrace-alerts
	```

Senders give it as *Authorization: Bearer* _TOKEN_. An alert's *session*, *pid*
or *unit* label selects the sessions to snapshot, unless a rule says otherwise.

# FILES

_/etc/pttrace/alerts.token_
	The service's token. Purging the package deletes it.

_/etc/pttrace/alerts.conf_
	Optional, with the syntax of *pttraced.conf*(5). *[alerts]* takes the options
	above as keys, and *rate-limit*, *retry-for* and *request-timeout*. Each
	*[rule* _NAME_*]* takes *match*, *session*, *pid*, *unit*, *label*, *on-stall*, *on-slow*,
	*on-call*, *for* and *snapshot*.

_/usr/share/pttrace/_
	Examples of that file, and of Prometheus's and Alertmanager's.

# SEE ALSO

*ptctl*(1), *pttraced*(8), and _alerts.md_ in _/usr/share/doc/pttrace/docs/_

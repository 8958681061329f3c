pttrace-alerts(8) "pttrace"

# NAME

pttrace-alerts - turn alerts into recordings

# DESCRIPTION

@HELP@

# THE SERVICE

Any local user can reach the port, so the service does not start without a token:

	```
	openssl rand -hex 32 | install -m 600 /dev/stdin /etc/pttrace/alerts.token
	systemctl enable --now pttrace-alerts
	```

Senders give it as *Authorization: Bearer* _TOKEN_. An alert's *session*, *pid*,
*unit*, *cgroup* or *container* label selects the sessions to snapshot, unless a
rule says otherwise.

# POLLING

With *alertmanager* set, it asks that server's API every 5 seconds for the alerts
whose *host* label is this machine's hostname, and carries each out once. It
leaves silenced and inhibited alerts alone, and listens only if *listen* is set.

# FILES

_/etc/pttrace/alerts.token_
	The service's token. Purging the package deletes it.

_/etc/pttrace/alerts.conf_
	Optional, with the syntax of *pttraced.conf*(5). *[alerts]* takes the options
	above as keys, and *rate-limit*, *retry-for*, *request-timeout*,
	*alertmanager-match*, *poll-interval* and *poll-timeout*. Each
	*[rule* _NAME_*]* takes *match*, *session*, *pid*, *unit*, *cgroup*, *container*, *label*,
	*on-stall*, *on-slow*, *on-call*, *for* and *snapshot*.

_/var/lib/pttrace-alerts/_
	The alerts that the service has carried out. Purging the package deletes it.

_/usr/share/pttrace/_
	Examples of that file, and of Prometheus's and Alertmanager's.
	_upload-page.sh_ uploads each incident's page, and _page-link.tmpl_ links to it.

# SEE ALSO

*ptctl*(1), *pttraced*(8), and _alerts.md_ in _/usr/share/doc/pttrace/docs/_

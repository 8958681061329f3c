# shellcheck shell=bash
# The shipped samples, with each setting in force and without their prose.
for file in pttraced.conf alerts.conf sessions.d/example.conf; do
    sed -E 's/^#([a-z])/\1/; /^(#|$)/d' "$SOURCE/etc/$file" >"${file##*/}"
done
printf '\xef\xbb\xbf[Daemon]\r\n  GracePeriod = "1.5 s" ; why\r\nmax_sessions_per_user=3\r\n' >typed
printf 'unit=a@b\non-call=f@libc\nstacks=fp\nafter-recording=/bin/cp "{path}" a\\ b\n' >quoted
printf '[rule a]\nmatch=team="x"\nlabel=k={job}\npid={pid}\nsnapshot=yes\n[rule b]\nunit=u\n' >rules

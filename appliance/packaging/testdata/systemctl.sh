#!/usr/bin/env bash
# Stands in for systemctl in the temporary root. Of the installed unit it applies the command, user, groups, environment,
# umask and credentials, and makes /usr and /etc read-only. It does not apply the rest of the sandbox.
set -euo pipefail

unit=/usr/lib/systemd/system/gantry.service
[[ -f $unit ]] || unit=/usr/local/lib/systemd/system/gantry.service
pidfile=/run/gantry.pid

setting() { cat "$unit" /etc/systemd/system/gantry.service.d/*.conf | sed -n -e 's|%S|/var/lib|' -e "s/^$1=//p"; }
active() { [[ -f $pidfile && -e /proc/$(<$pidfile)/exe ]]; }

start() {
	local user name source command environment
	user=$(setting User)
	setting LoadCredential | while IFS=: read -r name source; do
		install -D -m 400 -o "$user" "$source" "/run/credentials/gantry.service/$name"
	done
	read -ra command < <(setting ExecStart)
	mapfile -t environment < <(setting Environment)
	umask "$(setting UMask)"
	setsid unshare --mount --propagation unchanged sh -c 'mount -o remount,bind,ro /usr && mount -o remount,bind,ro /etc && exec "$@"' - \
		setpriv --reuid "$user" --regid "$user" --groups "$(setting SupplementaryGroups)" --no-new-privs --bounding-set -all \
		env -i CREDENTIALS_DIRECTORY=/run/credentials/gantry.service "${environment[@]}" "${command[@]}" </dev/null &>>/run/gantry.log &
	echo $! >$pidfile
}

reload() {
	local command
	read -ra command < <(setting ExecReload)
	setpriv --reuid "$(setting User)" --regid "$(setting User)" --clear-groups env -i "${command[@]}" &>>/run/reload.log
}

stop() {
	! active || kill "$(<$pidfile)"
	for _ in {1..200}; do
		active || break
		sleep 0.1
	done
	! active || exit 1
	rm -rf /run/credentials/gantry.service
}

while [[ $1 == --* ]]; do shift; done
case $1 in
daemon-reload) ;;
is-active) active ;;
start) start ;;
reload) reload ;;
stop) stop ;;
try-restart) if active; then stop; start; fi ;;
*) echo "systemctl $*: not expected" >&2; exit 1 ;;
esac

#!/bin/sh
# Makes Gantry's user, its folders and a first config, and leaves alone whatever exists. Run it as root.
set -eu
PATH=$PATH:/usr/sbin:/sbin

[ "$(id -u)" -eq 0 ] || { echo "gantry: run $0 as root" >&2; exit 1; }

getent group gantry >/dev/null || groupadd --system gantry
getent passwd gantry >/dev/null ||
	useradd --system --gid gantry --no-create-home --home-dir /var/lib/gantry --shell /usr/sbin/nologin --comment Gantry gantry

[ -e /var/lib/gantry ] || install -d -m 750 -o gantry -g gantry /var/lib/gantry /var/lib/gantry/models
[ -e /etc/gantry ] || install -d -m 755 /etc/gantry
[ -e /etc/gantry/credentials ] || install -d -m 700 /etc/gantry/credentials

# As a conffile it would stop an unattended upgrade with a question, whenever both it and the example had changed.
config=/etc/gantry/gantry.yaml
if [ ! -e $config ] && [ ! -L $config ]; then
	# The group writes it when the console saves.
	install -m 660 -g gantry "$(dirname "$0")/gantry.yaml" $config
	echo "Gantry is not started yet. Add a model, edit $config, then run: systemctl enable --now gantry"
fi

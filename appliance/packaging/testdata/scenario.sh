#!/usr/bin/env bash
# A box's life with the packages. package-test.sh runs this in its temporary root.
set -Eeuo pipefail
[[ $$ -eq 1 && -d /given ]] || { echo "run this with make package-test" >&2; exit 1; }
trap 'echo "package-test: FAILED at line $LINENO: $BASH_COMMAND" >&2; tail -n 20 /run/*.log >&2' ERR

config=/etc/gantry/gantry.yaml

step() { echo "package-test: $*"; }
not() { ! "$@"; }
install_deb() { dpkg --install "$1" </dev/null >>/run/dpkg.log 2>&1; }
pid() { cat /run/gantry.pid; }

# Waits for a message on one of the camera's topics that matches a pattern.
await() {
	grep -qm1 "$2" < <(mosquitto_sub -h 127.0.0.1 -R -W 180 -t "gantry/box/cameras/dock/$1")
}

works() {
	await detections '"person"'
	[[ $(stat -c %U "/proc/$(pid)") == gantry ]]
	grep -q "$1/lib/gantry/libonnxruntime" "/proc/$(pid)/maps"
	gantry command reset-totals --config $config --camera dock >/dev/null
	systemctl reload gantry
	[[ $(gantry status) == *dock* ]]
}

unit_is_sound() {
	local remarks
	remarks=$(systemd-analyze verify "$1" 2>&1) || { echo "$remarks"; false; }
	not grep gantry <<<"$remarks"
	systemd-analyze security --offline=true --threshold=30 "$1" | tail -n 1
}

configure() {
	cp -r --preserve=mode /given/models/. /var/lib/gantry/models
	(umask 077 && echo 'p#ss@1' >/etc/gantry/credentials/dock)
	mkdir -p /etc/systemd/system/gantry.service.d
	printf '[Service]\nLoadCredential=dock:/etc/gantry/credentials/dock\n' >/etc/systemd/system/gantry.service.d/override.conf
	cat >$config <<-END
		node: box
		mqtt: {url: "tcp://127.0.0.1:1883"}
		cameras:
		  - name: dock
		    url: rtsp://127.0.0.1:8554/cam
		    username: viewer
		    password_file: dock
		    model: yolov8s
		    max_result_age: 60s
	END
}

# The same package with a later version and another example config.
make_upgrade() {
	dpkg-deb --raw-extract /given/gantry.deb /tmp/next
	sed -i 's/^Version: .*/&+next/' /tmp/next/DEBIAN/control
	echo '# A new remark.' >>/tmp/next/usr/share/gantry/gantry.yaml
	dpkg-deb -Znone --build /tmp/next /tmp/next.deb >/dev/null
}

kept() { find /etc/gantry /var/lib/gantry -type f -printf '%p %u %g %m ' -exec sha256sum {} \; | sort; }

# This machine may have a Gantry of its own, which shows through into the root.
dpkg --purge gantry >/dev/null 2>&1
rm -rf /etc/gantry /var/lib/gantry /usr/lib/gantry /usr/local/{bin,lib}/gantry /etc/systemd/system/gantry.service*
! getent passwd gantry >/dev/null || userdel gantry

step "a first install makes the user and a config, and starts nothing"
install_deb /given/gantry.deb
[[ $(gantry --version) == "$(dpkg-query --show --showformat '${Version}' gantry)" ]]
[[ $(stat -c '%U %G %a' $config /var/lib/gantry | xargs) == 'root gantry 660 gantry gantry 750' ]]
not systemctl is-active gantry
[[ -z $(find /etc/systemd -name gantry.service) ]]
for work in 'Apache License' paho.mqtt.golang libjpeg-turbo 'ONNX Runtime' 'Bigelow & Holmes'; do
	grep -q "$work" /usr/share/doc/gantry/copyright
done
unit_is_sound /usr/lib/systemd/system/gantry.service

step "the shells find their completion"
[[ $(fish -c 'complete -C "gantry model add --repo"') == --repository* ]]
[[ $(fish -c 'complete -C "gantry simulate --auth d"') == digest* ]]
[[ $(timeout 60 zsh /given/complete.zsh 'gantry model add --repo') == 'gantry model add --repository' ]]
[[ $(timeout 60 zsh /given/complete.zsh 'gantry simulate --auth=d') == 'gantry simulate --auth=digest' ]]
[[ $(timeout 60 zsh /given/complete.zsh 'gantry runtime dow') == 'gantry runtime download' ]]
bash -c '. /usr/share/bash-completion/completions/gantry && complete -p gantry' >/dev/null

step "a camera's detections reach the broker, from the user gantry"
printf 'listener 1883 127.0.0.1\nallow_anonymous true\n' >/run/mosquitto.conf
mosquitto -c /run/mosquitto.conf &>/run/mosquitto.log &
cp /usr/bin/gantry /tmp/camera
/tmp/camera simulate --http off --username viewer --password 'p#ss@1' /given/vtest.mp4 &>/run/camera.log &
timeout 60 sh -c 'until mosquitto_pub -h 127.0.0.1 -t up -n 2>/dev/null; do sleep 0.1; done'
configure
systemctl start gantry
works /usr

step "an upgrade restarts the service, and keeps the config"
make_upgrade
old=$(pid) edited=$(<$config)
install_deb /tmp/next.deb
[[ $(pid) != "$old" && ! -e /proc/$old/exe && $(<$config) == "$edited" ]]
works /usr

step "an upgrade or a reload leaves the service running if its config has a fault"
old=$(pid)
echo 'no_such_key: 1' >>$config
install_deb /tmp/next.deb
[[ $(pid) == "$old" ]]
not systemctl reload gantry
grep -q no_such_key /run/reload.log
systemctl is-active gantry
echo "$edited" >$config

step "a backup of the running service brings a wiped box back"
gantry backup /tmp/box.tar.gz >/run/backup.log
systemctl stop gantry
rm -r $config /etc/gantry/credentials/dock /var/lib/gantry/*
gantry restore /tmp/box.tar.gz >>/run/backup.log
[[ $(stat -c '%U %G %a' $config /etc/gantry/credentials/dock | xargs) == 'root gantry 640 root root 600' ]]
systemctl start gantry
works /usr

step "removal stops the service; removal, install and upgrade then change no byte of config or state, and start nothing"
dpkg --remove gantry >>/run/dpkg.log
not systemctl is-active gantry
[[ ! -e /usr/bin/gantry && -n $(find /var/lib/gantry -type f -user gantry) ]]
before=$(kept)
install_deb /given/gantry.deb
install_deb /tmp/next.deb
dpkg --remove gantry >>/run/dpkg.log
not systemctl is-active gantry
[[ $(kept) == "$before" && $(<$config) == "$edited" ]]

step "a purge takes only the config"
dpkg --purge gantry >>/run/dpkg.log
[[ $(kept) == "$(grep -v "^$config " <<<"$before")" ]]

step "the tarball does the same job"
hash -r
tar -xzf /given/gantry.tar.gz -C /usr/local --strip-components=1 --no-overwrite-dir
/usr/local/share/gantry/prepare.sh >/dev/null
unit_is_sound /usr/local/lib/systemd/system/gantry.service
configure
systemctl start gantry
works /usr/local
systemctl stop gantry
step "passed"

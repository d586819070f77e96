#!/usr/bin/env bash
# `make package-test`: installs dist/'s packages in a temporary root, which has no checkout and only loopback, and uses them.
# TEST_MODEL holds make's MODEL, which must know the label "person".
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
PATH=$PATH:/usr/sbin:/sbin

# Runs in namespaces of its own. The root is this machine's /usr, /etc and /var under a layer in memory that takes every write.
enter() {
	local given=$1/given root=$1/root layers=$1/layers folder
	mkdir "$root" "$layers"
	mount -t tmpfs -o mode=755 root "$root"
	mount -t tmpfs layers "$layers"
	for folder in usr etc var bin sbin lib lib64; do
		if [[ -L /$folder ]]; then
			cp -P "/$folder" "$root"
		elif [[ -d /$folder ]]; then
			mkdir "$root/$folder" "$layers/$folder" "$layers/$folder.work"
			mount -t overlay -o "lowerdir=/$folder,upperdir=$layers/$folder,workdir=$layers/$folder.work" overlay "$root/$folder"
		fi
	done
	mkdir -p "$root"/{dev/pts,proc,sys,run/systemd/system,root}
	mkdir -m 1777 "$root/tmp"
	for folder in null zero random urandom; do
		touch "$root/dev/$folder"
		mount --bind "/dev/$folder" "$root/dev/$folder"
	done
	mount -t devpts -o newinstance devpts "$root/dev/pts"
	ln -s pts/ptmx "$root/dev/ptmx"
	ln -s /proc/self/fd "$root/dev/fd"
	mount -t proc proc "$root/proc"
	mount -t sysfs -o ro sysfs "$root/sys"
	mount --bind /sys/devices/system/cpu "$root/sys/devices/system/cpu"
	cp -r --preserve=mode "$given" "$root/given"
	ip link set lo up
	exec env -i PATH=/given/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root chroot "$root" /given/scenario.sh
}

if [[ ${1:-} == --enter ]]; then
	enter "$2"
fi

cd "$here/../.."
(cd dist && sha256sum --quiet --check SHA256SUMS)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
given=$work/given
mkdir -p "$given/bin" "$work/tarball"
cp dist/gantry_*.deb "$given/gantry.deb"
cp dist/gantry-*.tar.gz "$given/gantry.tar.gz"
cp .cache/demo/vtest.mp4 "$here"/testdata/{scenario.sh,complete.zsh} "$given"
cp "$here/testdata/systemctl.sh" "$given/bin/systemctl"

# A hub's name needs the network, so the model is added out here.
tar -xzf "$given/gantry.tar.gz" -C "$work/tarball" --strip-components=1
add_model() { "$work/tarball/bin/gantry" model add --repository "$given/models" --name yolov8s "$@"; }
if [[ -n ${TEST_MODEL:-} ]]; then
	add_model -- "$TEST_MODEL"
elif ! add_model yolov8s; then
	echo "package-test: the hub did not give us yolov8s, so the test uses detr-resnet-50, as the demo does" >&2
	add_model --size 480 detr-resnet-50
fi

as_root=()
[[ $EUID -eq 0 ]] || as_root=(sudo)
# When the scenario ends, so does every process and mount that it made.
"${as_root[@]}" unshare --mount --net --ipc --pid --kill-child "$here/package-test.sh" --enter "$work"

#!/usr/bin/env bash
# `make package`: builds the .deb and the tarball into dist/. PACKAGE_VERSION overrides the version that git gives.
set -euo pipefail
umask 022

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
here=appliance/packaging
most_bytes=40000000

fail() { echo "package: $*" >&2; exit 1; }

# What both packages hold, laid out as under /usr or /usr/local.
stage() {
	local tree=$1 onnxruntime
	onnxruntime=$(sed -n 's/^onnxruntime==\([0-9.]*\).*/\1/p' $here/onnxruntime-requirements.txt)
	CGO_ENABLED=1 go build -trimpath -buildvcs=false -o "$tree/bin/gantry" \
		-ldflags "-s -w -X gantry/appliance/internal/version.Version=$version" ./appliance/cmd/gantry
	install -D -m 644 -t "$tree/lib/gantry" ".cache/lib/libonnxruntime.so.$onnxruntime"
	install -D -m 644 -t "$tree/lib/systemd/system" systemd/gantry.service
	install -D -m 644 -t "$tree/share/gantry" configs/gantry.yaml configs/gantry.schema.json
	install -m 755 $here/prepare.sh "$tree/share/gantry"
	install -D -m 644 -t "$tree/share/doc/gantry" LICENSE README.md
	install -D -m 644 -t "$tree/share/doc/gantry/docs" docs/*.{md,jpg}
	ln -s ../../gantry "$tree/share/doc/gantry/configs" # where the pages' links expect the example config
	go run -trimpath ./$here/licences -program ./appliance/cmd/gantry -libjpeg "$(libjpeg_copyright)" \
		-onnxruntime .cache/onnxruntime-notices >"$tree/share/doc/gantry/THIRD-PARTY-LICENSES"
	completion "$tree" bash bash-completion/completions/gantry
	completion "$tree" zsh zsh/site-functions/_gantry
	completion "$tree" fish fish/vendor_completions.d/gantry.fish
}

completion() {
	mkdir -p "$(dirname "$1/share/$3")"
	"$1/bin/gantry" completion "$2" >"$1/share/$3"
}

# That of the package whose libjpeg.a the linker takes.
libjpeg_copyright() {
	local owner
	owner=$(dpkg-query --search "$(realpath "$(gcc -print-file-name=libjpeg.a)")") ||
		fail "libjpeg.a is from no Debian package, so its licence is unknown; build with that of libjpeg-dev"
	echo "/usr/share/doc/${owner%%:*}/copyright"
}

# dpkg-shlibdeps works only in a folder that looks like a source package.
needed_packages() (
	cd "$work/source"
	touch debian/control
	dpkg-shlibdeps --warnings=0 -O debian/gantry/usr/{bin,lib/gantry}/* | sed -n 's/^shlibs:Depends=//p'
)

make_deb() {
	local root=$work/source/debian/gantry depends
	mkdir -p "$root/DEBIAN"
	cp -a "$1" "$root/usr"
	depends=$(needed_packages)
	mv "$root"/usr/share/zsh/{site-functions,vendor-completions}
	# Slim systems drop all of /usr/share/doc but this file.
	cat "$root"/usr/share/doc/gantry/{LICENSE,THIRD-PARTY-LICENSES} >"$root/usr/share/doc/gantry/copyright"
	install -m 755 $here/debian/{postinst,prerm,postrm} "$root/DEBIAN"
	(cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
	cat >"$root/DEBIAN/control" <<-END
		Package: gantry
		Version: $version
		Architecture: $architecture
		Maintainer: Gantry maintainers <root@localhost>
		Installed-Size: $(du -sk --apparent-size "$root/usr" | cut -f1)
		Depends: $depends, passwd
		Recommends: ca-certificates, libavcodec63 | libavcodec62 | libavcodec61 | libavcodec60 | libavcodec59 | libavcodec58
		Suggests: ffmpeg
		Section: video
		Priority: optional
		Description: edge camera vision appliance
		 Gantry pulls video from IP cameras, detects and counts objects, and publishes
		 the results over MQTT, Sparkplug B and Modbus. It serves its models over
		 KServe v2.
	END
	dpkg-deb --root-owner-group -Zxz -z2 --build "$root" "$2" >/dev/null
}

make_tarball() {
	sed -i 's|=/usr/bin/gantry |=/usr/local/bin/gantry |' "$1/lib/systemd/system/gantry.service"
	tar -C "$(dirname "$1")" --sort=name --owner=0 --group=0 --numeric-owner -czf "$2" "$(basename "$1")"
}

version=$($here/version.sh "${PACKAGE_VERSION:-}")
architecture=$(dpkg --print-architecture)
name=gantry-$version-linux-$architecture
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# A failed build must not leave an older package to be taken for its result.
rm -f dist/gantry_*.deb dist/gantry-*.tar.gz dist/SHA256SUMS
mkdir -p dist "$work/out"
stage "$work/$name"
make_deb "$work/$name" "$work/out/gantry_${version}_$architecture.deb"
make_tarball "$work/$name" "$work/out/$name.tar.gz"
for file in "$work"/out/*; do
	bytes=$(stat -c %s "$file")
	((bytes < most_bytes)) || fail "${file##*/} has $bytes bytes, and must have under $most_bytes"
	echo "dist/${file##*/}: $bytes bytes"
done
(cd "$work/out" && sha256sum gantry*) >dist/SHA256SUMS
mv "$work"/out/* dist/

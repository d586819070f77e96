#!/usr/bin/env bash
# Installs what is missing, and nothing else.
# Usage: setup.sh PART...
# A part is compiler, onnxruntime, packaging, sandbox, nvidia, peers, browser, python, clients, perfanalyzer, triton, generate, linters or footage.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=$(cd "$here/../.." && pwd)/.cache
golangci_version=2.12.2
uv_version=0.13.15
PATH=$PATH:/usr/sbin:/sbin

say() { echo "setup: $*" >&2; }
fail() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null; }

as_root() {
	if [[ $EUID -eq 0 ]]; then
		"$@"
	elif have sudo; then
		sudo "$@"
	else
		fail "this needs root, and there is no sudo. As root, run: $*"
	fi
}

apt_update() {
	[[ -z ${lists_updated:-} ]] || return 0
	# One dead third-party source fails the update, though the distribution's own lists arrived.
	as_root apt-get update -qq >&2 || say "apt-get update failed; trying with the package lists at hand"
	lists_updated=yes
}

apt_install() {
	have apt-get || fail "no apt-get here; install your system's equivalent of: $*"
	say "installing $*"
	apt_update
	as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "$@" >&2
}

have_header() { have gcc && echo "#include <$1>" | gcc -E -x c - >/dev/null 2>&1; }

setup_compiler() {
	have go || fail "Go is not on PATH; install Go 1.21 or later, which fetches the version that go.mod names"
	local packages=()
	have_header stdio.h || packages+=(gcc libc6-dev)
	# libjpeg-dev leads to libjpeg62-turbo-dev on Debian, and to libjpeg-turbo8-dev on Ubuntu.
	{ have_header jpeglib.h && [[ -f $(gcc -print-file-name=libjpeg.a) ]]; } || packages+=(libjpeg-dev)
	[[ -s /etc/ssl/certs/ca-certificates.crt ]] || packages+=(ca-certificates)
	[[ ${#packages[@]} -eq 0 ]] || apt_install "${packages[@]}"
}

# Unpacks the wheel that NAME-requirements.txt pins into $scratch/NAME.
fetch_wheel() {
	local name=$1 platform=$2 machine
	machine=$(uname -m)
	[[ $machine == x86_64 || $machine == aarch64 ]] || fail "$name is built for x86_64 and aarch64, not $machine"
	python3 -m pip --version >/dev/null 2>&1 || apt_install python3 python3-pip
	say "fetching $name"
	python3 -m pip download --quiet --no-deps --only-binary :all: --require-hashes --python-version 3.12 \
		--platform "${platform}_$machine" --dest "$scratch/$name.download" -r "$here/$name-requirements.txt" >&2
	python3 -m zipfile -e "$scratch/$name.download"/*.whl "$scratch/$name"
	mkdir -p "$cache/lib"
}

setup_onnxruntime() {
	local library
	library=libonnxruntime.so.$(sed -n 's/^onnxruntime==\([0-9.]*\).*/\1/p' "$here/onnxruntime-requirements.txt")
	[[ ! -f $cache/lib/$library ]] || return 0
	fetch_wheel onnxruntime manylinux_2_28
	mv "$scratch/onnxruntime/onnxruntime/capi/$library" "$cache/lib/"
}

# Debian's tools, and the notices that must go with ONNX Runtime's library.
setup_packaging() {
	have dpkg-shlibdeps || apt_install dpkg-dev
	local notices=$cache/onnxruntime-notices requirements=$here/onnxruntime-requirements.txt
	! cmp -s "$requirements" "$notices/requirements.txt" || return 0
	[[ -d $scratch/onnxruntime ]] || fetch_wheel onnxruntime manylinux_2_28
	install -D -m 644 -t "$notices" "$scratch"/onnxruntime/onnxruntime/{LICENSE,ThirdPartyNotices.txt}
	cp "$requirements" "$notices/requirements.txt"
}

# What the test of the packages runs in its temporary root.
setup_sandbox() {
	local packages=()
	have systemd-analyze || packages+=(systemd)
	have curl || packages+=(curl)
	have ip || packages+=(iproute2)
	have zsh || packages+=(zsh)
	have fish || packages+=(fish)
	[[ ${#packages[@]} -eq 0 ]] || apt_install "${packages[@]}"
}

# What the tests of the GPU code need on a machine with no GPU: the real compiler, and NVDEC's headers.
setup_nvidia() {
	have_header ffnvcodec/dynlink_cuda.h || apt_install libffmpeg-nvenc-dev
	local libraries=(libnvrtc-builtins.so.12.9 libnvrtc.so.12)
	[[ ! -f $cache/lib/${libraries[0]} || ! -f $cache/lib/${libraries[1]} ]] || return 0
	fetch_wheel nvrtc manylinux2014
	(cd "$scratch/nvrtc/nvidia/cuda_nvrtc/lib" && mv "${libraries[@]}" "$cache/lib/")
}

setup_peers() {
	local packages=()
	have ffmpeg || packages+=(ffmpeg) # brings libavcodec, whose package name differs in every release
	have curl || packages+=(curl)
	have ip || packages+=(iproute2)
	have mosquitto_sub || packages+=(mosquitto-clients)
	have mosquitto || packages+=(mosquitto)
	[[ ${#packages[@]} -gt 0 ]] || return 0
	apt_install "${packages[@]}"
	if [[ ${packages[-1]} == mosquitto && -d /run/systemd/system ]]; then
		say "stopping the broker that the package started; to keep one: systemctl enable --now mosquitto"
		as_root systemctl disable --now mosquitto >&2 || true
	fi
}

# The console is tested in whichever of these is on PATH. Keep the names in step with the testbrowser package.
setup_browser() {
	if ! { have chromium || have chromium-browser || have google-chrome || have google-chrome-stable || have chrome; }; then
		if grep -qs '^ID.*ubuntu' /etc/os-release; then
			say "Ubuntu has Chromium only as a snap; to test the console, put Chrome on PATH, or run: snap install chromium"
			return 0
		fi
		apt_install chromium
	fi
	[[ -n $(find /usr/share/fonts -name '*.[ot]tf' -print -quit 2>/dev/null) ]] || apt_install fonts-liberation
}

pip_install() { "$1/bin/python" -m pip install --quiet --no-compile "${@:2}"; }

# uv takes a fifth of pip's time over a long list, but does not read pip's settings, such as a site's mirror.
uv_install() {
	{ pip_install "$1" "uv==$uv_version" && "$1/bin/uv" pip install --quiet --no-cache --python "$1/bin/python" "${@:2}"; } ||
		pip_install "$@"
}

# Makes the environment FOLDER from NAME-requirements.txt. Usage: make_venv FOLDER NAME PYTHON INSTALLER [OPTION...]
make_venv() {
	local venv=$cache/$1 requirements=$here/$2-requirements.txt python=$3 installer=$4
	# The copy is made last, so an interrupted or outdated environment is built again.
	if cmp -s "$requirements" "$venv/requirements.txt" && "$venv/bin/python" -c '' 2>/dev/null; then
		return 0
	fi
	"$python" -c 'import ensurepip' 2>/dev/null || apt_install "$python" "$python-venv"
	say "making $venv"
	"$python" -m venv --clear "$venv"
	"$installer" "$venv" "${@:5}" -r "$requirements" >&2
	cp "$requirements" "$venv/requirements.txt"
}

setup_python() { make_venv venv test python3 pip_install; }

setup_clients() { make_venv clients clients python3 uv_install; }

setup_generate() { make_venv generate generate python3 uv_install; }

have_library() { [[ $(ldconfig -p) == *"$1"* ]]; }

setup_perfanalyzer() {
	local folder=$cache/perf_analyzer
	if [[ $(uname -m) != x86_64 ]]; then
		say "leaving out perf_analyzer, which is pinned for x86_64 only"
		return 0
	fi
	have_library libb64.so.0d || apt_install libb64-0d
	[[ ! -d $folder ]] || return 0
	fetch_wheel perfanalyzer manylinux1
	fetch_wheel cudart manylinux2014
	mkdir "$scratch/perf_analyzer"
	install "$scratch"/perfanalyzer/*.data/data/bin/perf_analyzer "$scratch/cudart/nvidia/cuda_runtime/lib/libcudart.so.12" \
		"$scratch/perf_analyzer/"
	mv "$scratch/perf_analyzer" "$folder"
}

setup_triton() {
	[[ $(uname -m) == x86_64 ]] || fail "the real Triton is pinned for x86_64 only"
	have_library libpython3.11.so.1.0 || apt_install libpython3.11
	have_library libb64.so.0d || apt_install libb64-0d
	# Triton's models run in the system's libpython, so the environment must be made by the same Python.
	PATH=/usr/bin:$PATH make_venv triton triton python3.11 pip_install --no-deps
	local server=$cache/triton/lib/python3.11/site-packages/pytriton/tritonserver
	cp -u "$server/python_backend_stubs/3.11/triton_python_backend_stub" "$server/backends/python/"
}

# A build from source reports its version as "(devel)", so look for a command that version 1 lacks.
is_golangci_v2() { [[ $("$1" --help 2>/dev/null) == *formatters* ]]; }

setup_linters() {
	have shellcheck || apt_install shellcheck
	local linter=$cache/bin/golangci-lint found
	! is_golangci_v2 "$linter" || return 0
	mkdir -p "$cache/bin"
	if found=$(command -v golangci-lint) && is_golangci_v2 "$found"; then
		ln -sf "$found" "$linter"
		return
	fi
	rm -f "$linter"
	# A ready build saves several minutes on a small machine.
	if have micromamba && micromamba create -q -y -p "$cache/golangci" -c conda-forge "golangci-lint=$golangci_version" >&2; then
		ln -s "$cache/golangci/bin/golangci-lint" "$linter"
		return
	fi
	say "building golangci-lint $golangci_version"
	# It cannot check code written for a newer Go than built it, so use the toolchain that go.mod selects.
	GOTOOLCHAIN=$(go env GOVERSION)+auto GOBIN=$cache/bin \
		go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$golangci_version"
}

# The demo's clip of people walking. Its package is 100 MB of OpenCV manuals, so it is unpacked, not installed.
setup_footage() {
	local clip=$cache/demo/vtest.mp4
	[[ ! -f $clip ]] || return 0
	have apt-get || fail "no apt-get here to fetch the demo's clip; name your own with SOURCE="
	say "fetching vtest.avi from the opencv-doc package"
	if ! (cd "$scratch" && apt-get download -qq opencv-doc 2>/dev/null); then
		apt_update
		(cd "$scratch" && apt-get download -qq opencv-doc >&2) ||
			fail "cannot fetch opencv-doc (on Ubuntu it is in universe); name your own clip with SOURCE="
	fi
	dpkg-deb --fsys-tarfile "$scratch"/opencv-doc_*.deb | tar -xO --wildcards '*/vtest.avi' >"$scratch/vtest.avi"
	say "transcoding it to H.264"
	ffmpeg -nostdin -loglevel error -i "$scratch/vtest.avi" -an -c:v libx264 -preset veryfast -pix_fmt yuv420p \
		-g 10 -bf 0 "$scratch/vtest.mp4"
	mkdir -p "$cache/demo"
	mv "$scratch/vtest.mp4" "$clip"
}

mkdir -p "$cache"
exec 9>"$cache/setup.lock"
flock 9 # make -j runs several at once
scratch=$(mktemp -d "$cache/scratch.XXXXXX")
trap 'rm -rf "$scratch"' EXIT

[[ $# -gt 0 ]] || fail "name a part: compiler, onnxruntime, packaging, sandbox, nvidia, peers, browser, python, clients, perfanalyzer, triton, generate, linters or footage"
for part; do
	declare -F "setup_$part" >/dev/null || fail "no part called $part"
	"setup_$part"
done

#!/usr/bin/env bash
# `make run`: a broker, two simulated cameras and the appliance on loopback, printing the console's address
# and what the broker sends back.
# DEMO_SOURCE and DEMO_MODEL hold make's SOURCE and MODEL.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
gantry=$root/bin/gantry
# The shell leaves the ~ in `make run MODEL=~/best.pt` as it is when it is sh or zsh.
source=${DEMO_SOURCE:-} && source=${source/#\~\//$HOME/}
model=${DEMO_MODEL:-} && model=${model/#\~\//$HOME/}
PATH=$PATH:/usr/sbin:/sbin
children=()
pinned=

say() { echo "demo: $*" >&2; }
fail() { say "$@"; exit 1; }

# Each child gets a session of its own, so that Ctrl-C reaches only this script, which stops them in order.
# If this script is killed outright, the kernel stops them.
spawn() {
	setpriv --pdeathsig TERM setsid "$@" &
	children=($! "${children[@]}")
}

# Unlike a command in the foreground, this lets a signal through at once.
finish() {
	local status=0
	spawn "$@"
	wait $! || status=$?
	children=("${children[@]:1}")
	return $status
}

# shellcheck disable=SC2317,SC2329 # called by the trap
stop_all() {
	trap '' INT TERM HUP PIPE
	[[ -z $pinned ]] || printf '\e7\e[r\e8\e[J' >&2 || true
	local child
	for child in "${children[@]}"; do
		kill "$child" 2>/dev/null || true
		wait "$child" 2>/dev/null || true
	done
	rm -rf "$work"
}

# Waits until the newest child has written a match to the file, and fails if it ends first.
await() {
	until grep -qs "$1" "$2"; do
		kill -0 "${children[0]}" 2>/dev/null || return 1
		sleep 0.1
	done
}

add_model() {
	local size=()
	# At its own 800 pixels, DETR takes seconds for each picture on a CPU.
	[[ $1 != detr-resnet-50 ]] || size=(--size 480)
	finish "$gantry" model add --repository "$work/models" "${size[@]}" -- "$1" >&2
}

choose_model() {
	if [[ -n $model ]]; then
		add_model "$model" || fail "cannot use MODEL=$model"
	elif ! add_model yolov8s; then
		say "the hub did not give us yolov8s, so the demo uses detr-resnet-50, which is slower"
		add_model detr-resnet-50 || fail "no model could be fetched; bring your own with: make run MODEL=best.pt"
	fi
	local ensembles=("$work"/models/*_pipeline)
	model=$(basename "${ensembles[0]}" _pipeline)
}

# A card without its driver or libraries would otherwise sit idle, with one log line to say so.
show_faults() {
	finish "$gantry" doctor --timeout 30s >"$work/doctor" 2>&1 || true
	grep -q '^Faults' "$work/doctor" || return 0
	say "the demo goes on with what works here, but \`gantry doctor\` found this to mend:"
	sed '1,/^Faults/d' "$work/doctor" >&2
}

# Mosquitto cannot pick a free port itself.
start_broker() {
	for _ in {1..10}; do
		port=$((20000 + RANDOM % 10000))
		printf 'listener %d 127.0.0.1\nallow_anonymous true\nuser %s\n' "$port" "$(id -un)" >"$work/mosquitto.conf"
		spawn mosquitto -c "$work/mosquitto.conf" >"$work/mosquitto.log" 2>&1
		! await ' running$' "$work/mosquitto.log" || return 0
		wait "${children[0]}" || children=("${children[@]:1}")
	done
	fail "Mosquitto did not start: $(<"$work/mosquitto.log")"
}

quoted() { printf "'%s'" "${1//\'/\'\'}"; }

# The shapes suit the demo's own footage. On another SOURCE they are something to drag into place.
camera() {
	cat <<-END
		  - name: $1
		    url: $(quoted "$2")
		    zones:
		      - {name: crossing, polygon: [[0.58, 0.3], [0.96, 0.34], [0.96, 0.72], [0.58, 0.62]]}
		    lines:
		      - {name: gate, from: [0.45, 0.8], to: [0.45, 0.22]}
	END
}

start_cameras() {
	if [[ $source == *://* && $source != file://* ]]; then
		cameras=$(camera camera "$source")
		return
	fi
	spawn "$gantry" --log-level warn simulate --rtsp 127.0.0.1:0 --http 127.0.0.1:0 -- "${source#file://}" >"$work/urls"
	await '^http' "$work/urls" || fail "cannot play that SOURCE"
	cameras=$(camera rtsp "$(grep '^rtsp' "$work/urls")" && camera mjpeg "$(grep '^http' "$work/urls")")
}

start_appliance() {
	rm -rf "$root/.cache/demo/state/views" # another SOURCE is not a moved camera
	(umask 077 && cat >"$work/gantry.yaml") <<-END
		node: demo
		state_dir: $(quoted "$root/.cache/demo/state")
		models: {repository: models}
		server: {http: "127.0.0.1:0", grpc: "127.0.0.1:0", metrics: "127.0.0.1:0"}
		mqtt: {url: "tcp://127.0.0.1:$port"}
		camera_defaults: {model: $(quoted "$model"), max_result_age: 15s}
		cameras:
		$cameras
	END
	spawn mosquitto_sub -h 127.0.0.1 -p "$port" -v -t 'gantry/demo/cameras/+/detections'
	spawn "$gantry" run --config "$work/gantry.yaml" 2> >(tee -i "$work/gantry.log" >&2)
	await 'msg=console url=' "$work/gantry.log" || fail "Gantry did not start"
	console=$(sed -n 's/.*msg=console url=//p' "$work/gantry.log")
}

# On a terminal the text keeps the last row, and all else scrolls above it.
pin() {
	local rows
	[[ -t 2 && ${TERM:-dumb} != dumb ]] && read -r rows _ < <(stty size <&2) && ((rows > 2)) || return 0
	pinned=yes
	printf '\n\e[A\e7\e[1;%dr\e[%d;1H\e[2K\e[7m %s \e[m\e8' $((rows - 1)) "$rows" "$1" >&2
}

if [[ -n $source ]]; then
	"$root/appliance/packaging/setup.sh" peers
else
	"$root/appliance/packaging/setup.sh" peers footage
	source=$root/.cache/demo/vtest.mp4
fi

mkdir -p "$root/.cache/demo"
work=$(mktemp -d "$root/.cache/demo/run.XXXXXX")
trap stop_all EXIT
trap 'exit 0' INT TERM HUP

start_cameras
choose_model
show_faults
start_broker
say "for every topic, run: mosquitto_sub -p $port -v -t 'gantry/#'"
say "detections from $model follow, as the broker sends them; Ctrl-C stops everything"
start_appliance
say "the console is at $console; what you save there goes to $work/gantry.yaml, and lasts until the demo ends"
trap 'resized=yes' WINCH
resized=yes
while [[ -n $resized ]]; do
	resized=
	pin "Console: $console   Ctrl-C stops the demo"
	wait -n || true
done
fail "one of the programs ended, so the rest are stopped"

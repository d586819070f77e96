#!/usr/bin/env bash
# Prints a version that dpkg accepts, and that rises from commit to commit, for the checkout in the working directory.
# Usage: version.sh [VERSION]
set -euo pipefail

# A tilde sorts first, so 1.0~rc1 comes before 1.0.
clean() { LC_ALL=C sed -e 's/^v\([0-9]\)/\1/' -e 's/-/~/g' -e 's/[^A-Za-z0-9.+~]/./g' -e 's/^[^0-9]/0.0.0+&/' <<<"$1"; }

if [[ -n ${1:-} ]]; then
	clean "$1"
	exit
fi
# Sources that were unpacked inside some other checkout must not take its version.
if [[ ! -e .git ]] || ! commit=$(TZ=UTC git log -1 --no-show-signature --format=%cd.g%h --date=format-local:%Y%m%d%H%M%S 2>/dev/null); then
	echo 0.0.0
	exit
fi
releases=(--tags --match 'v[0-9]*' --match '[0-9]*')
version=$(clean "$(git describe "${releases[@]}" --abbrev=0 2>/dev/null || echo 0.0.0)")
# The commit's time, unlike a count of commits, is the same in a shallow clone.
git describe "${releases[@]}" --exact-match >/dev/null 2>&1 || version+=+$commit
[[ -z $(git status --porcelain --untracked-files=no) ]] || version+=+0dirty
echo "$version"

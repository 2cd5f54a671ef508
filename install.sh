#!/bin/sh
# Installs procura from a release, once its archive matches the release's checksum.
#
#   PROCURA_RELEASE   the release's https URL, or the folder that holds its files
#   PROCURA_BIN       where to put the program (default: ~/.local/bin)
set -eu

fail() {
	echo "install.sh: $*" >&2
	exit 1
}

fetch() {
	case $PROCURA_RELEASE in
	https://*) curl --fail --silent --show-error --location --proto =https --output "$work/$1" "${PROCURA_RELEASE%/}/$1" ;;
	*://*) fail "PROCURA_RELEASE must be an https URL or a folder: anybody on the way could replace both archive and checksum" ;;
	*) cp -- "$PROCURA_RELEASE/$1" "$work/$1" ;;
	esac || fail "could not get $1 from $PROCURA_RELEASE; check PROCURA_RELEASE"
}

# All is done here, so that a script that arrives cut short does nothing.
main() {
	[ -n "${PROCURA_RELEASE:-}" ] || fail "set PROCURA_RELEASE to the release's https URL, or to the folder that holds its files"
	bin=${PROCURA_BIN:-$HOME/.local/bin}
	case $(uname -sm) in
	"Linux x86_64") archive=procura_linux_amd64.tar.gz hash=sha256sum ;;
	"Linux aarch64") archive=procura_linux_arm64.tar.gz hash=sha256sum ;;
	Darwin*) archive=procura_darwin_all.zip hash="shasum -a 256" ;;
	*) fail "there is no archive for $(uname -sm) that this script installs; see docs/install.md" ;;
	esac

	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	fetch checksums.txt
	fetch "$archive"
	want=$(tr -d '\r' <"$work/checksums.txt" | awk -v name="$archive" '$2 == name { print $1 }')
	[ -n "$want" ] || fail "checksums.txt does not list $archive; nothing was installed"
	got=$($hash <"$work/$archive")
	[ "${got%% *}" = "$want" ] || fail "$archive does not match its checksum; nothing was installed. Download it again"

	tar -xf "$work/$archive" -C "$work" procura # macOS's tar reads a ZIP too
	# By a rename, so that a procura that is running goes on, and no hook meets half a file.
	{ mkdir -p "$bin" && install -m 755 "$work/procura" "$bin/.procura.new" && mv -f "$bin/.procura.new" "$bin/procura"; } ||
		fail "could not write to $bin; set PROCURA_BIN to a folder of your own"
	echo "Installed $("$bin/procura" version) as $bin/procura."
	case :$PATH: in
	*:"$bin":*) echo "Try: procura demo" ;;
	*) echo "Add $bin to PATH, then try: procura demo" ;;
	esac
}

main

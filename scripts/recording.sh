#!/usr/bin/env bash
# Plays scripts/recording.tape in a throwaway home, and rewrites the README's docs/recording.gif.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
load_env

max_bytes=400000
tools=$root/.dev/tools/vhs

need chromium:chromium python3:python3 /usr/share/fonts/truetype/dejavu/DejaVuSansMono.ttf:fonts-dejavu-core
PATH=$root/bin:$PATH:$tools/bin
if ! { have vhs && have ttyd && have ffmpeg; }; then
	have micromamba || die "this needs vhs, which Debian lacks; install micromamba, or vhs with ttyd and ffmpeg"
	say "installing vhs"
	micromamba create -qy -p "$tools" -c conda-forge vhs=0.10.0 ttyd ffmpeg >/dev/null
fi

home=$(mktemp -d /tmp/home.XXX)
listener=
trap '[[ -z $listener ]] || kill "$listener"; rm -rf "$home"' EXIT
mkdir "$home/site"
echo '<h1>Hello from my app</h1>' >"$home/site/index.html"

exec {banner}< <(exec python3 -u -m http.server 0 --bind 127.0.0.1 --directory "$home/site" 2>/dev/null)
listener=$!
read -r -t 30 -u "$banner" line || die "the listener did not start"
[[ $line =~ port\ ([0-9]+) ]] || die "the listener named no port: $line"
sed "s/PORT/${BASH_REMATCH[1]}/g" "$root/scripts/recording.tape" >"$home/recording.tape"

export DOCKER_CONFIG=${DOCKER_CONFIG:-$HOME/.docker} HOME=$home
unset XDG_CONFIG_HOME XDG_STATE_HOME XDG_CACHE_HOME XDG_DATA_HOME
if ((EUID == 0)); then
	# Chromium has no sandbox for root, and the server should run as a user's would.
	export VHS_NO_SANDBOX=true SUDO_UID=65534 SUDO_GID=65534
fi

say "recording"
cd "$home"
vhs --quiet --output recording.gif recording.tape
size=$(wc -c <recording.gif)
((size <= max_bytes)) || die "the recording has $size bytes, and may have $max_bytes; shorten the tape"
install -m 644 recording.gif "$root/docs/recording.gif"
say "wrote docs/recording.gif, $size bytes"

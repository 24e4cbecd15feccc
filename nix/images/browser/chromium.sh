#!/bin/bash
# Starts Chromium as a sandbox needs it, whatever its caller asks for. browser.nix fills in the @names@.
set -euo pipefail
PATH=/bin

# Chromium refuses this port, so what is sent there causes no look-up and no connection.
nowhere=http://127.0.0.1:9

flags=(
	--headless
	--no-sandbox                # its own needs user namespaces or a setuid program, and the floor allows neither
	--disable-dev-shm-usage     # /dev/shm has 64 MB, and no grant adds to it
	--enable-unsafe-swiftshader # WebGL without a graphics card
	--password-store=basic      # there is no keyring
	--no-first-run

	# With policy.json, these stop Chromium's own traffic, which the gate would refuse and report. Blocking the names
	# would not do, since a user may want to open the same hosts.
	--disable-background-networking
	--disable-component-update
	--disable-domain-reliability
	"--component-updater=url-source=$nowhere"
	"--gaia-url=$nowhere"
	"--gcm-checkin-url=$nowhere"
)
features=AimEnabled,AutofillServerCommunication,OptimizationHints,PreconnectToSearch

profile=
arguments=()
for argument; do
	case $argument in
	--disable-features=*) # only the last of these counts, so all must be one
		features+=,${argument#*=}
		continue
		;;
	--user-data-dir=*) profile=${argument#*=} ;;
	esac
	arguments+=("$argument")
done

# The guest writes this bundle for --ca-file. Chromium reads no bundle, so it gets a policy, through a link in /etc.
bundle=/run/mcp-box-ca.crt policy=/run/chromium-certificates.json
if [[ -e $bundle && ! -e $policy ]]; then
	NODE_OPTIONS='' node @out@/share/certificates.js $bundle /etc/ssl/certs/ca-certificates.crt >$policy.$$
	mv $policy.$$ $policy
fi

# Chromium locks a profile with a link that names a host and a process. All sandboxes have one host name and reuse
# process numbers, so a dead one's link can look live, and a live one's dead. The kernel's lock has neither fault.
if [[ -n $profile ]]; then
	mkdir -p -- "$profile"
	exec {lock}>>"$profile/mcp-box.lock"
	status=0
	@flock@ --wait 3 --conflict-exit-code 21 $lock || status=$?
	if ((status == 21)); then # Chromium's own status and words, which Playwright and Puppeteer look for
		echo "Failed to create a ProcessSingleton for your profile directory: another browser is using $profile" >&2
		exit 21
	fi
	rm -f -- "$profile"/Singleton{Lock,Cookie,Socket}

	# Playwright reads the link before it runs this script, so the link must be gone before the sandbox is killed.
	(
		while kill -0 $$ && [[ ! -L $profile/SingletonLock ]]; do sleep 0.1; done
		! kill -0 $$ || rm -f -- "$profile/SingletonLock"
	) </dev/null &>/dev/null 3>&- 4>&- {lock}>&- &
fi

export FONTCONFIG_FILE=${FONTCONFIG_FILE:-@out@/share/fonts.conf}
export LD_PRELOAD=@out@/lib/online.so
exec @chromium@ "${flags[@]}" "--disable-features=$features" "${arguments[@]}"

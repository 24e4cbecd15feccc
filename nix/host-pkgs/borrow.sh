# shellcheck shell=bash
# Functions that make a package of the host's files. Debian's programs expect
# their libraries and data at fixed paths, so these are copied to $out/host-root,
# which stream.sh lays over the root of any image that uses the package.

root=${out:?}/host-root
mkdir -p "$root"

# data PATH...: files or folders, at the same path; those the host lacks are left out.
data() {
	local path
	for path; do
		[[ -e $path && ! -e $root$path ]] || continue
		mkdir -p "$root${path%/*}"
		cp -RH "$path" "$root$path"
	done
}

# helpers FILE...: programs, with the libraries they load.
helpers() {
	local libraries
	mapfile -t libraries < <(ldd "$@" 2>/dev/null | grep -oP '/\S+(?= \(0x)' | sort -u)
	data "$@" "${libraries[@]}"
}

# programs NAME[=HOST_NAME]...: programs that go in bin/.
programs() {
	local program file files=()
	mkdir -p "$out/bin"
	for program; do
		file=$(PATH=${search:-/usr/bin} type -P "${program#*=}") || {
			echo "host-pkgs: ${program#*=} is not installed; run make up" >&2
			exit 1
		}
		file=$(readlink -f "$file")
		ln -s "$file" "$out/bin/${program%=*}"
		files+=("$file")
	done
	helpers "${files[@]}"
}

# programs_of PACKAGE: all the programs of a Debian package.
programs_of() {
	local names
	mapfile -t names < <(dpkg -L "$1" | sed -n 's,^\(/usr\)\?/bin/,,p' | sort -u)
	programs "${names[@]}"
}

# nodejs: the node and npm on the developer's PATH, wherever they came from.
nodejs() {
	local npm links
	npm=$(readlink -f "$(type -P npm)")
	data "${npm%/bin/*}"
	search=$PATH programs node npm npx

	# Debian keeps parts of both outside them, in a web of links.
	if [[ $npm == /usr/share/nodejs/* ]]; then
		rm -r "$root/usr/share/nodejs"
		data /usr/share/nodejs /usr/share/node_modules /usr/lib/*/nodejs /etc/ssl/openssl.cnf
		mapfile -t links < <(find /usr/share/nodejs -type l -exec readlink -e {} + | sort -u)
		data "${links[@]}"
	fi
}

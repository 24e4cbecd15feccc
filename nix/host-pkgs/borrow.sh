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

missing() {
	echo "host-pkgs: $1 is not installed; run make up" >&2
	exit 1
}

loader=$(ldd /bin/bash | grep -oP '^\s*\K/\S+')

# own_loader COPY...: makes programs start through /hst* instead of /lib*. As on
# nixpkgs, an image then has no loader at the usual path unless it adds one.
own_loader() {
	local file offset
	install -D "$loader" "$root/hst${loader#/lib}"
	for file; do
		offset=$(grep -aboF -m 1 "$loader" < <(head -c 4096 "$file")) || continue
		chmod u+w "$file"
		printf /hst | dd of="$file" bs=1 seek="${offset%%:*}" conv=notrunc status=none
	done
}

# loaded_by FILE...: the libraries that programs load.
loaded_by() {
	local libraries
	mapfile -t libraries < <(ldd "$@" 2>/dev/null | grep -oP '=> \K/\S+(?= \(0x)' | grep -v "^${tools:?}/" | sort -u)
	data "${libraries[@]}"
}

# helpers FILE...: programs, with the libraries they load.
helpers() {
	data "$@"
	loaded_by "$@"
	own_loader "${@/#/$root}"
}

# libraries NAME...: shared libraries that go in lib/.
libraries() {
	local name
	for name; do
		install -D "$(readlink -f /usr/lib/*-linux-gnu/"$name")" "$out/lib/$name"
	done
}

# programs NAME[=HOST_NAME]...: programs that go in bin/.
programs() {
	local program file files=()
	mkdir -p "$out/bin"
	for program; do
		file=$(PATH=${search:-/usr/bin} type -P "${program#*=}") || missing "${program#*=}"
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

# glibc: the loader, and the libraries that it finds by itself.
glibc() {
	install -D "$loader" "$out/lib/${loader##*/}"
	data /lib/*-linux-gnu/lib{c.so.6,m.so.6,dl.so.2,pthread.so.0,rt.so.1,util.so.1,resolv.so.2,anl.so.1}
}

python() {
	local library
	programs python3 python=python3
	library=$(/usr/bin/python3 -I -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')
	data "$library" "/usr/include/${library##*/}" /usr/include/*/"${library##*/}"
	loaded_by "$library"/lib-dynload/*.so
	rm -rf "$root$library"/{config-*/*.a,test}
	# An image's files all have one date, so the bytecode must not go by it.
	/usr/bin/python3 -I -m compileall -qq -f -j 0 --invalidation-mode unchecked-hash -s "$root" -p / "$root$library" || true
}

compiler() {
	local files own
	programs cc gcc c++ g++ as ld ar ranlib "$(/usr/bin/gcc -dumpmachine)"-g{cc,++} # the last are Python's names
	own=$(dirname "$(/usr/bin/gcc -print-libgcc-file-name)")
	mapfile -t files < <(dpkg -L libc6-dev linux-libc-dev "libstdc++-${own##*/}-dev" | grep -E '^/usr/(include|lib)/')
	printf '%s\n' "${files[@]}" | tar -c --no-recursion -T - 2>/dev/null | tar -C "$root" -x
	cp -Rn "$own" "$root${own%/*}"
	rm -f "$root$own"/{lto1,lib?*san*}
	data /lib/*-linux-gnu/{libmvec.so.1,libgcc_s.so.1} /usr/lib/*-linux-gnu/libstdc++.so.6
	mapfile -t files < <(for name in cc1 cc1plus collect2 lto-wrapper; do /usr/bin/gcc "-print-prog-name=$name"; done)
	helpers "${files[@]}"
	mkdir -p "$root/usr/bin"
	ln -s "$(readlink -f /usr/bin/as)" "$root/usr/bin/as"
}

# chromium: the browser itself, without Debian's script, which adds flags and Google's keys.
chromium() {
	local own=/usr/lib/chromium modules=(/usr/lib/*-linux-gnu/lib{softokn3,freeblpriv3,nssckbi}.so)
	search=$own programs chromium
	helpers $own/chrome_crashpad_handler
	data $own/{*.pak,*.bin,*.dat,*.json,locales/en-US.pak} $own/lib{EGL.so,GLESv2.so,vk_swiftshader.so,vulkan.so.1}
	# NSS opens these by name, so ldd does not list them.
	data "${modules[@]}"
	loaded_by "${modules[@]}"
}

# fonts PATH...: files or folders of Debian's TrueType fonts.
fonts() {
	local path
	mkdir -p "$out/share/fonts"
	for path; do
		[[ -e /usr/share/fonts/truetype/$path ]] || missing "$path"
		cp -RL "/usr/share/fonts/truetype/$path" "$out/share/fonts"
	done
}

golang() {
	mkdir -p "$out/bin" "$out/share"
	cp -RL "$(HOME=$PWD go env GOROOT)" "$out/share/go"
	chmod -R u+w "$out/share"
	rm -rf "$out"/share/go/{api,doc,test,src/cmd}
	ln -s "$out"/share/go/bin/{go,gofmt} "$out/bin"
}

# Debian has neither of these two, so `make up` puts them in $tools.
tsx() {
	[[ -d $tools/tsx ]] || missing tsx
	mkdir -p "$out/bin"
	cp -R "$tools/tsx/node_modules" "$out"
	ln -s "$out/node_modules/.bin/tsx" "$out/bin"
}

uv() {
	local library
	[[ -x $tools/uv/bin/uv ]] || missing uv
	install -D -t "$out/bin" "$tools"/uv/bin/{uv,uvx}
	for library in $(ldd "$tools/uv/bin/uv" | grep -oP "=> \Q$tools\E/\S*/\K\S+"); do
		install -D "$tools/uv/lib/$library" "$out/lib/$library"
	done
	loaded_by "$tools/uv/bin/uv"
	own_loader "$out"/bin/*
}

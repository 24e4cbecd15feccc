# The attributes of nixpkgs that the images use, under the same names and
# argument rules. Builds read the host, so they need `sandbox = false`.
{ lib, system }:
let
  # `make up` adds host.json to its copy of this folder. Nix cannot see the host
  # change, so `fingerprint` is what rebuilds the packages after an upgrade.
  host = {
    path = "/usr/local/go/bin:/usr/local/bin";
    tools = "/usr/local";
    goEnv = { };
    fingerprint = "";
  }
  // lib.optionalAttrs (builtins.pathExists ./host.json) (
    builtins.fromJSON (builtins.readFile ./host.json)
  );

  runCommand =
    name: attrs: script:
    derivation (
      {
        inherit name system;
        inherit (host) fingerprint;
        builder = "/bin/bash";
        args = [
          "-euo"
          "pipefail"
          "-c"
          # Without `exit`, bash becomes its last command. If that closes its
          # output before it ends, as tar does, Nix kills it.
          "${script}\nexit"
        ];
        PATH = "${host.path}:/usr/bin:/bin";
      }
      // attrs
    );

  # Runs a script that calls the functions of borrow.sh.
  borrow = name: script: runCommand name { inherit (host) tools; } "source ${./borrow.sh}; ${script}";

  loader = if system == "aarch64-linux" then "ld-linux-aarch64.so.1" else "ld-linux-x86-64.so.2";
  glibc = borrow "glibc" "glibc";

  pkgs = {
    inherit lib runCommand;
    runCommandCC = runCommand; # the host's compiler is on every build's PATH
    stdenv.hostPlatform = {
      inherit system;
      isLinux = true;
    };

    stdenv.cc = borrow "gcc" "compiler" // {
      cc.lib = borrow "gcc-lib" "libraries libstdc++.so.6 libgcc_s.so.1";
      bintools.dynamicLinker = "${glibc}/lib/${loader}";
    };

    bash = borrow "bash" "programs bash sh=bash; data /usr/lib/terminfo /usr/share/terminfo/x /usr/lib/locale/C.utf8";
    bc = borrow "bc" "programs bc dc";
    bzip2 = borrow "bzip2" "programs bzip2 bunzip2 bzcat";
    cacert = runCommand "cacert" { } "install -D /etc/ssl/certs/ca-certificates.crt $out/etc/ssl/certs/ca-bundle.crt";
    chromium = borrow "chromium" "chromium";
    coreutils = borrow "coreutils" "programs_of coreutils";
    curl = borrow "curl" "programs curl";
    dejavu_fonts = borrow "dejavu-fonts" "fonts dejavu/DejaVuSans{,-Bold}.ttf";
    diffutils = borrow "diffutils" "programs diff diff3 cmp";
    ed = borrow "ed" "programs ed";
    fd = borrow "fd" "programs fd=fdfind";
    file = borrow "file" "programs file; data /usr/share/misc/magic.mgc /etc/magic";
    findutils = borrow "findutils" "programs find xargs";
    gawk = borrow "gawk" "programs awk";
    getconf = borrow "getconf" "programs getconf";
    gitMinimal = borrow "git" ''
      programs git git-upload-pack git-receive-pack
      helpers /usr/lib/git-core/git-{remote-http,remote-https,submodule,sh-setup,sh-i18n,sh-i18n--envsubst}
      data /usr/share/git-core/templates
    '';
    gnugrep = borrow "gnugrep" "programs grep egrep fgrep";
    gnum4 = borrow "gnum4" "programs m4";
    gnumake = borrow "gnumake" "programs make";
    gnupatch = borrow "gnupatch" "programs patch";
    gnused = borrow "gnused" "programs sed";
    gnutar = borrow "gnutar" "programs tar";
    go = borrow "go" "golang";
    gzip = borrow "gzip" "programs gzip gunzip zcat";
    hostname = borrow "hostname" "programs hostname";
    iconv = borrow "iconv" "programs iconv locale; data /usr/lib/*-linux-gnu/gconv";
    jq = borrow "jq" "programs jq";
    liberation_ttf = borrow "liberation-fonts" "fonts liberation";
    ncurses = borrow "ncurses" "programs tput clear";
    nodejs = borrow "nodejs" "nodejs";
    noto-fonts-color-emoji = borrow "noto-fonts-color-emoji" "fonts noto/NotoColorEmoji.ttf";
    openssl = borrow "openssl" "libraries libssl.so.3 libcrypto.so.3";
    patchelf = borrow "patchelf" "programs patchelf";
    procps = borrow "procps" "programs ps kill pgrep pkill free uptime";
    python3 = borrow "python3" "python";
    ripgrep = borrow "ripgrep" "programs rg";
    sqlite = borrow "sqlite" "programs sqlite3";
    time = borrow "time" "programs time";
    tree = borrow "tree" "programs tree";
    tsx = borrow "tsx" "tsx";
    tzdata = runCommand "tzdata" { } "mkdir -p $out/share; cp -R /usr/share/zoneinfo $out/share; rm -f $out/share/zoneinfo/localtime";
    unzip = borrow "unzip" "programs unzip";
    util-linux = borrow "util-linux" "programs flock";
    util-linuxMinimal = borrow "util-linux-minimal" "programs column flock getopt hexdump rev setsid";
    uv = borrow "uv" "uv";
    which = borrow "which" "programs which";
    wqy_microhei = borrow "wqy-microhei" "fonts wqy/wqy-microhei.ttc";
    xxd = borrow "xxd" "programs xxd";
    xz = borrow "xz" "programs xz unxz xzcat";
    zip = borrow "zip" "programs zip";
    zlib = borrow "zlib" "libraries libz.so.1";
    zstd = borrow "zstd" "programs zstd unzstd zstdcat";

    buildGoModule = import ./build-go-module.nix { inherit host runCommand; };

    dockerTools = {
      binSh = pkgs.bash;
      usrBinEnv = borrow "usr-bin-env" "helpers /usr/bin/env";
      caCertificates = borrow "ca-certificates" "data /etc/ssl/certs/ca-certificates.crt";
      streamLayeredImage = import ./stream-layered-image.nix { inherit runCommand system; };
    };
  };
in
pkgs

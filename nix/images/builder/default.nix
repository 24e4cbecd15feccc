# Turns an image definition (see docs/images.md) into a script that writes the
# image to stdout. Keys not named here are the policy, which labels.nix checks.
{ pkgs }:
let
  inherit (pkgs) lib dockerTools;

  defaults = package: {
    inherit package;
    name = lib.getName package;
    version = package.version or null;
    description = package.meta.description or null;
    source = null;
    licenses = null;
    program = null;
    args = [ ];
    env = { };
    packages = [ ];
    utilities = [ ];
    caCertificates = false;
    native = false;
    links = { };
    portable = null;
    policyLabels = true;
    bare = false;
  };

  isWord = pattern: value: builtins.isString value && builtins.match pattern value != null;
  isListOf = valid: value: builtins.isList value && builtins.all valid value;

  check =
    image:
    if !isWord "[a-z0-9]+([._-][a-z0-9]+)*" image.name then
      throw "mcp-box: an image's `name` must be lower-case words joined by '-', '_' or '.'"
    else if !isListOf (isWord "[A-Za-z0-9_][A-Za-z0-9_.+-]*") image.utilities then
      throw "mcp-box: image ${image.name}: `utilities` must be a list of program names"
    else if !isListOf builtins.isString image.args then
      throw "mcp-box: image ${image.name}: `args` must be a list of strings"
    else if !builtins.all builtins.isString (builtins.attrValues image.env) then
      throw "mcp-box: image ${image.name}: the values of `env` must be strings"
    else if !isListOf (isWord "(/[A-Za-z0-9_][A-Za-z0-9_.+-]*)+") (builtins.attrNames image.links) then
      throw "mcp-box: image ${image.name}: the keys of `links` must be absolute paths of plain names"
    else
      image;
in
definition:
let
  known = defaults (
    definition.package or (throw "mcp-box: an image needs `package`, the server that it runs")
  );
  image = check (known // builtins.intersectAttrs known definition);
  policyLabels = import ./labels.nix (removeAttrs definition (builtins.attrNames known));

  name = "mcp-box-${image.name}";
  server =
    if image.program == null then lib.getExe image.package else lib.getExe' image.package image.program;

  native = import ./native.nix { inherit pkgs; };
  portable = import ./portable.nix {
    inherit pkgs name server;
    inherit (image) caCertificates;
    programs = image.portable;
  };

  links =
    { "/usr/share/zoneinfo" = "${pkgs.tzdata}/share/zoneinfo"; }
    // lib.optionalAttrs image.native native.links
    // lib.optionalAttrs (image.portable != null) { "/portable" = portable; }
    // image.links;
  link = path: target: "mkdir -p .${dirOf path} && ln -s ${target} .${path}\n";

  env = {
    PATH = "/bin";
    LANG = "C.UTF-8";
    TZDIR = "/usr/share/zoneinfo"; # nixpkgs' glibc does not look there by itself
  }
  // lib.optionalAttrs image.caCertificates { SSL_CERT_FILE = "/etc/ssl/certs/ca-certificates.crt"; }
  // lib.optionalAttrs image.native { LD_LIBRARY_PATH = native.libraryPath; }
  // image.env;

  standardLabels = lib.filterAttrs (_: value: value != null) {
    "org.opencontainers.image.title" = name;
    "org.opencontainers.image.description" = image.description;
    "org.opencontainers.image.version" = image.version;
    "org.opencontainers.image.source" = image.source;
    "org.opencontainers.image.licenses" = image.licenses;
  };

  config = {
    Entrypoint = [ server ] ++ image.args;
    Labels = standardLabels // lib.optionalAttrs image.policyLabels policyLabels;
  };

  surroundings = {
    config = config // {
      WorkingDir = "/workspace";
      Env = lib.mapAttrsToList (key: value: "${key}=${value}") env;
    };

    contents =
      map lib.getBin image.packages
      ++ lib.optionals (image.portable != null) [ pkgs.coreutils ] # whose cp copies it out
      ++ lib.optionals image.caCertificates [ dockerTools.caCertificates ]
      ++ lib.optionals (builtins.elem "bash" image.utilities) [
        dockerTools.binSh
        dockerTools.usrBinEnv
      ];

    # A sandbox runs as its caller, whom no image can know, so the guest writes
    # the user database in the tmpfs on /run. The files under it here serve a
    # plain `docker run`. Podman copies them up, and mounts its own over the two
    # when it adds the user, so the folder must stay writable for the guest.
    extraCommands = ''
      mkdir -p etc run/mcp-box tmp workspace
      chmod 1777 run run/mcp-box tmp workspace
      echo 'root:x:0:0::/tmp:/bin/sh' > run/mcp-box/passwd
      echo 'root:x:0:' > run/mcp-box/group
      ln -sf /run/mcp-box/passwd /run/mcp-box/group etc/
      rm -f etc/nsswitch.conf
      printf '%s\n' 'passwd: files' 'group: files' 'hosts: files dns' > etc/nsswitch.conf
      ${builtins.concatStringsSep "" (lib.mapAttrsToList link links)}
      for program in ${toString image.utilities}; do
        if [ ! -x "bin/$program" ]; then
          echo "mcp-box: image ${image.name}: \`utilities\` names $program, but nothing in \`packages\` has it" >&2
          exit 1
        fi
      done
    '';
  };
in
dockerTools.streamLayeredImage (
  {
    inherit name config;
    tag = null; # a hash of the contents
  }
  // lib.optionalAttrs (!image.bare) surroundings
)

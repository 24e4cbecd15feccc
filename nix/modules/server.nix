# The options of one server: the spec's keys in camel case, `catalog` and `package`.
{ config, lib, ... }:
let
  inherit (lib) mkOption types;

  # A string that matches a pattern. Unlike types.strMatching, the error says
  # what is wanted in words.
  text =
    description: valid:
    lib.mkOptionType {
      name = "mcpBoxString";
      inherit description;
      descriptionClass = "noun";
      check = value: builtins.isString value && valid value;
      merge = lib.mergeEqualOption;
    };
  matches = pattern: value: builtins.match pattern value != null;

  # The spec is in the Nix store, where a relative path would mean nothing.
  isHostPath = matches "~?/.*";
  isPrivatePath = path: isHostPath path && !lib.hasPrefix "${builtins.storeDir}/" path;

  hostPath = text "string holding a path that starts with / or ~/" isHostPath;
  privatePath = text "string holding a path outside the Nix store that starts with / or ~/" isPrivatePath;
  serverWord = text "string naming a server or a base, in which a script's or a flake's path starts with / or ~/" (
    word: word != "" && !matches "script:[^/~].*|nix:(.*,)?(path:)?\\..*" word
  );
  secretSource = text ''string of the form "env:VAR", "cmd:COMMAND" or "file:PATH", with PATH absolute and outside the Nix store'' (
    source:
    matches "(env|cmd):.+" source
    || lib.hasPrefix "file:" source && isPrivatePath (lib.removePrefix "file:" source)
  );

  optional =
    type: example: description:
    mkOption {
      type = types.nullOr type;
      default = null;
      inherit example description;
    };
  list =
    type: example: description:
    mkOption {
      type = types.listOf type;
      default = [ ];
      inherit example description;
    };
  flag =
    description:
    mkOption {
      type = types.bool;
      default = false;
      inherit description;
    };

  catalogNames = map (lib.removeSuffix ".toml") (lib.attrNames (builtins.readDir ../../catalog));
  known = if config.catalog == null then { } else lib.importTOML (../../catalog + "/${config.catalog}.toml");
  proposed = key: change: lib.mkIf (known ? ${key}) (lib.mkDefault (change known.${key}));
  argument = word: lib.replaceStrings [ "\${" ] [ "\${mcp-box:" ] (if word == "." then "\${project}" else word);
in
{
  # Hosts and variables add to the user's; all else gives way to them.
  config = lib.genAttrs [ "server" "base" "program" "network" "project" "state" ] (key: proposed key lib.id) // {
    installScripts = proposed "install-scripts" lib.id;
    args = proposed "args" (map argument);
    allowHosts = known.hosts or [ ];
    env = lib.mapAttrs (_: lib.mkDefault) known.env or { };
  };

  options = {
    server = optional serverWord "npm:@modelcontextprotocol/server-memory" ''
      What to run: a bundled server's name, `npm:PACKAGE`, `pypi:PACKAGE`, `script:PATH`,
      `nix:INSTALLABLE`, `image:REF`, `archive:FILE` or `url:URL`. Unset, it is the attribute's name.
    '';
    catalog = optional (types.enum catalogNames) "playwright" ''
      A well-known server, whose entry in the catalog gives the defaults of the
      other options: its package, base, arguments, hosts and variables.
    '';
    package = optional types.package (lib.literalExpression "pkgs.mcp-server-time") ''
      A package whose main program is the server, in place of `server`. It is
      made into an image that holds its closure and CA certificates.
    '';
    base = optional serverWord "browser" ''
      The image under the server: `node`, `python`, `browser`, `dev`, `image:REF`
      or `nix:INSTALLABLE[,...]`.
    '';
    "with" = list types.nonEmptyStr [ "pandas" ] "Packages to install beside the server's. The name is a keyword, so quote it.";
    program = optional types.nonEmptyStr "mcp-server" "Which of a package's programs to run.";
    args = list types.str [ "--db" "/workspace/notes.db" ] "The server's arguments.";
    exec = flag "Whether `args` is a command to run in place of the image's server.";

    workspace = optional hostPath "~/notes:ro" "The folder to mount at /workspace, as `DIR[:ro]`.";
    project = optional (types.enum [
      "rw"
      "ro"
    ]) "ro" "How to mount the folder that the client starts the server in, at its own path.";
    mounts = list (text "string of the form HOST[:PATH][:rw], with absolute paths" isHostPath) [ "/srv/docs:/docs" ] "Other folders and files to mount, read-only unless `:rw` is added.";
    hide = list types.nonEmptyStr [ "**/.env" ] "Globs of paths in the mounted folders that cannot be read or changed.";
    unsafeMount = flag "Whether to mount paths that are normally refused, such as the home folder.";
    allowGitWrite = flag "Whether the server may write to the workspace's `.git`.";
    state = flag "Whether the server gets a private HOME that lasts between runs.";

    network = optional (types.enum [
      "none"
      "public"
      "bridge"
    ]) "public" "No network, the public web, or Docker's unfiltered network.";
    allowHosts = list types.nonEmptyStr [ "api.github.com" ] "Hosts to reach, as `HOST[:PORT]`.";
    caFile =
      optional (types.either hostPath types.path) "/etc/ssl/company.pem"
        "A PEM file of certificates to trust beside the image's own.";

    env = mkOption {
      type = types.attrsOf (types.nullOr types.str);
      default = { };
      example = {
        LOG_LEVEL = "debug";
        TZ = null;
      };
      description = ''
        Variables to set; `null` passes the caller's value through. The values
        are in the Nix store, which everyone can read: use `secrets` for those.
      '';
    };
    secrets = mkOption {
      type = types.attrsOf secretSource;
      default = { };
      example.GITHUB_TOKEN = "file:/run/secrets/github";
      description = "Variables whose values are read at each start, and masked in the audit log.";
    };
    secretsFor = list (text "string of the form KEY=HOST[:PORT][,header=NAME|,query=NAME]" (
      matches "[^=]+=[^*=,]+(,(header|query)=[^,]+)?"
    )) [ "GITHUB_TOKEN=api.github.com" ] "Secrets of which the server gets only a stand-in, each with a host that gets the real value.";
    headers = list (text "string of the form NAME: TEXT" (matches "[^:]+:.+")) [
      "Authorization: Bearer \${TOKEN}"
    ] "Headers for a `url:` server. `\${KEY}` in one is a secret; all other text is in the Nix store.";
    envFiles = list privatePath [ "/run/secrets/app.env" ] "Files of `KEY=VALUE` secrets.";

    profile = optional (types.enum [
      "readonly"
      "internet-off"
      "internet-on"
      "dev"
      "trusted"
    ]) "readonly" "A named set of grants and restrictions.";
    allowTools = list types.nonEmptyStr [ "read_*" ] "Globs of the only tools to offer.";
    denyTools = list types.nonEmptyStr [ "write_*" ] "Globs of tools to hide and refuse.";

    memory = optional (text ''size such as "512m" or "2g"'' (
      matches "[0-9]+(\\.[0-9]+)?[kKmMgGtT]i?[bB]?"
    )) "1g" "The memory limit, swap included.";
    cpus = optional types.numbers.positive 0.5 "The CPU limit.";
    pids = optional types.ints.positive 512 "The limit on processes and threads.";
    user = optional (text "string of the form UID[:GID], in numbers" (
      matches "[0-9]+(:[0-9]+)?"
    )) "1000:100" "Whom to run as, in place of the caller.";
    runtime = optional types.nonEmptyStr "runsc" "Another of the engine's runtimes.";
    installScripts = flag "Whether to run a package's install scripts, or build it from source, in a sandbox.";

    undo = flag "Whether to snapshot the writable folders around each call, for `mcp-box diff` and `undo`.";
    lazy = flag "Whether to start no sandbox until a request needs one, and a new one after it dies.";
    idle = optional (text ''time such as "90s" or "10m"'' (
      matches "([0-9]+(\\.[0-9]+)?(ms|s|m|h))+"
    )) "10m" "How long the sandbox stays without a request. It implies `lazy`.";
  };
}

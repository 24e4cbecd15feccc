# Checks a policy and returns it as image labels. It needs no package set:
#
#   import ./labels.nix { network = "public"; memory = "1g"; }
#
# Every fault is reported, in one error. The launcher checks the labels again.
policy:
let
  inherit (builtins)
    all
    attrNames
    concatMap
    concatStringsSep
    elem
    elemAt
    fromJSON
    isFloat
    isInt
    isList
    isString
    match
    toJSON
    ;

  prefix = "io.github.lowcache.mcp-box.";

  matches = pattern: value: isString value && match pattern value != null;
  listOf = valid: value: isList value && all valid value;

  oneOf = values: {
    valid = value: elem value values;
    want = "one of ${concatStringsSep ", " (map toJSON values)}";
  };

  # These can be stated but not changed.
  floor = only: {
    default = only;
    valid = value: value == only;
    want = "${toJSON only}: no image can go below the sandbox's floor";
  };

  kibibytes =
    text:
    let
      parts = match "([1-9][0-9]{0,8})([kmg])" text;
      unit = {
        k = 1;
        m = 1024;
        g = 1024 * 1024;
      };
    in
    if isString text && parts != null then fromJSON (elemAt parts 0) * unit.${elemAt parts 1} else 0;

  sizeFrom = least: {
    valid = value: kibibytes value >= kibibytes least;
    want = ''a size such as "256m" or "1g", at least "${least}"'';
  };

  isHost =
    value:
    let
      word = "[a-z0-9_]([a-z0-9_-]*[a-z0-9_])?";
      parts = match "([^:]+)(:([1-9][0-9]{0,4}))?" value;
      host = elemAt parts 0;
      port = elemAt parts 2;
    in
    isString value
    && parts != null
    && matches "\\*|(\\*\\.)?(${word}\\.)*${word}" host
    && !matches "[0-9.]+|localhost" host
    && (port == null || fromJSON port <= 65535);

  # A key with no `default` gets no label unless it is set.
  keys = {
    readOnlyRoot = floor true // {
      label = "read-only-root";
    };
    capDrop = floor "ALL" // {
      label = "cap-drop";
    };
    noNewPrivileges = floor true // {
      label = "no-new-privileges";
    };
    network =
      oneOf [
        "none"
        "public"
        "bridge"
      ]
      // {
        default = "none";
      };
    allowHosts = {
      label = "allow-hosts";
      valid = listOf isHost;
      want = ''a list of public host names in lower case, each with an optional port, such as [ "api.example.com" "*.example.org:8443" ]'';
    };
    workspace =
      oneOf [
        "none"
        "ro"
        "rw"
      ]
      // {
        default = "rw";
      };
    tmpfs = sizeFrom "1m" // {
      default = "64m";
    };
    memory = sizeFrom "16m" // {
      default = "512m";
    };
    cpus = {
      default = 2;
      valid = value: (isInt value || isFloat value) && value >= 1.0e-2 && value <= 1024;
      want = "a number from 0.01 to 1024";
    };
    pids = {
      default = 256;
      valid = value: isInt value && value >= 16 && value <= 4194304;
      want = "a whole number from 16 to 4194304";
    };
    toolAliases = {
      label = "tool-aliases";
      valid = listOf (matches "[A-Za-z0-9_.-]+=[A-Za-z0-9_.-]+");
      want = ''a list of "ALIAS=TOOL", such as [ "read_file=read_text_file" ]'';
    };
    configArgs = {
      label = "config-args";
      valid = listOf isString;
      want = "a list of strings";
    };
  };

  faultsOf =
    key:
    if !keys ? ${key} then
      [ "unknown key `${key}`; a policy has ${concatStringsSep ", " (attrNames keys)}" ]
    else if keys.${key}.valid policy.${key} then
      [ ]
    else
      [ "`${key}` must be ${keys.${key}.want}" ];

  faults =
    concatMap faultsOf (attrNames policy)
    ++ (
      if policy.network or "none" == "bridge" && policy.allowHosts or [ ] != [ ] then
        [ ''`allowHosts` would restrict nothing with network = "bridge"; use "none"'' ]
      else
        [ ]
    );

  labelsOf =
    key:
    let
      value = policy.${key} or keys.${key}.default or [ ];
    in
    if value == [ ] then
      [ ]
    else
      [
        {
          name = prefix + keys.${key}.label or key;
          value = if isString value then value else toJSON value;
        }
      ];
in
if faults != [ ] then
  throw "mcp-box: bad image policy:${concatStringsSep "" (map (fault: "\n  - ${fault}") faults)}"
else
  builtins.listToAttrs (concatMap labelsOf (attrNames keys)) // { "${prefix}schema" = "1"; }

# What the launcher says of each bundled image before any exists, in `list` and
# `config`. `make generate` writes it to images.json, which the launcher embeds.
# It needs no package set, so these attributes must not depend on one.
let
  inherit (builtins)
    attrNames
    concatMap
    functionArgs
    head
    listToAttrs
    mapAttrs
    match
    readDir
    ;

  # These hold what servers run on, and cannot be run by name.
  bases = [
    "browser"
    "dev"
    "guest"
    "node"
    "python"
    "remote"
  ];

  describe =
    name:
    let
      definition = import (./images + "/${name}.nix");
      unavailable = argument: _: throw "mcp-box: image ${name}: what describes it must not use `${argument}`";
      image = definition (mapAttrs unavailable (functionArgs definition));
    in
    {
      server = !builtins.elem name bases;
      description = image.description or "";
      utilities = image.utilities or [ ];
      network = image.network or "none";
      workspace = image.workspace or "rw";
      configArgs = image.configArgs or [ ];
    };

  entriesOf =
    file:
    let
      stem = match "(.*)\\.nix" file;
    in
    if stem == null then
      [ ]
    else
      [
        {
          name = head stem;
          value = describe (head stem);
        }
      ];
in
listToAttrs (concatMap entriesOf (attrNames (readDir ./images)))

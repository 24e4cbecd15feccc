# The functions of nixpkgs' lib that the flake's packages use.
let
  inherit (builtins)
    attrNames
    concatMap
    filter
    listToAttrs
    stringLength
    substring
    ;

  # A file set is a list of files, each as { name, path }. A path stands for all
  # the files at or under it.
  filesOf =
    set:
    if builtins.isList set then
      set
    else if !builtins.pathExists set then
      throw "lib.fileset: ${toString set} does not exist"
    else
      walk set (baseNameOf set) ((builtins.readDir (dirOf set)).${baseNameOf set} or "directory");

  walk =
    path: name: type:
    if type == "directory" then
      under path
    else
      [
        {
          inherit name type;
          path = toString path;
        }
      ];

  under =
    dir:
    builtins.concatLists (
      lib.mapAttrsToList (name: walk (dir + "/${name}") name) (builtins.readDir dir)
    );

  letters = text: builtins.genList (i: substring i 1 text) (stringLength text);

  lib = rec {
    nameValuePair = name: value: { inherit name value; };
    genAttrs = names: f: listToAttrs (map (name: nameValuePair name (f name)) names);
    mapAttrsToList = f: set: map (name: f name set.${name}) (attrNames set);
    mapAttrs' = f: set: listToAttrs (mapAttrsToList f set);
    filterAttrs = keep: set: removeAttrs set (filter (name: !keep name set.${name}) (attrNames set));
    optionalAttrs = condition: set: if condition then set else { };
    optionals = condition: list: if condition then list else [ ];

    hasSuffix = suffix: text: removeSuffix suffix text + suffix == text;
    removeSuffix =
      suffix: text:
      let
        rest = stringLength text - stringLength suffix;
      in
      if rest >= 0 && substring rest (stringLength suffix) text == suffix then
        substring 0 rest text
      else
        text;
    toLower = builtins.replaceStrings (letters "ABCDEFGHIJKLMNOPQRSTUVWXYZ") (letters "abcdefghijklmnopqrstuvwxyz");
    fileContents = file: removeSuffix "\n" (builtins.readFile file);

    getName = package: package.pname or (builtins.parseDrvName package.name).name;
    getBin = package: package;
    makeLibraryPath = packages: builtins.concatStringsSep ":" (map (package: "${package}/lib") packages);
    getExe = package: getExe' package (package.meta.mainProgram or (getName package));
    getExe' =
      package: program:
      assert package.type or null == "derivation";
      "${package}/bin/${program}";

    licenses.mit.spdxId = "MIT";

    fileset = {
      unions = concatMap filesOf;
      fileFilter =
        keep: dir:
        filter (
          file:
          keep {
            inherit (file) name type;
            hasExt = ext: hasSuffix ".${ext}" file.name;
          }
        ) (under dir);
      toSource =
        { root, fileset }:
        let
          withParents = path: if path == toString root then [ ] else [ path ] ++ withParents (dirOf path);
          wanted = genAttrs (concatMap (file: withParents file.path) (filesOf fileset)) (_: true);
        in
        builtins.path {
          name = "source";
          path = root;
          filter = path: _: wanted ? ${path};
        };
    };
  };
in
lib

# The files that a Go program of this module is built from: those of its own
# package and of the module's packages that it imports, without tests.
{ lib }:
let
  inherit (builtins)
    attrNames
    concatLists
    concatMap
    filter
    readDir
    ;

  isGo = path: lib.hasSuffix ".go" (toString path);
  holdsGo =
    dir:
    builtins.elem true (
      lib.mapAttrsToList (
        name: type: if type == "directory" then holdsGo (dir + "/${name}") else isGo name
      ) (readDir dir)
    );

  # A package is named by what follows the module's path: "" or "/servers/shell".
  # A subfolder with no Go in it may be embedded, so it counts as the package's.
  filesOf =
    package:
    let
      dir = ../. + package;
      belongs =
        name: type:
        if type == "directory" then
          name != "testdata" && !holdsGo (dir + "/${name}")
        else
          !lib.hasSuffix "_test.go" name;
    in
    if package == "" then
      [
        ../catalog
        ../mcpbox.go
        ../VERSION
        ./images.json
      ]
    else
      map (name: dir + "/${name}") (attrNames (lib.filterAttrs belongs (readDir dir)));

  # gofmt leaves each import alone on its line, after at most two words.
  importLine = "(import |\t)([A-Za-z0-9_.]+ )?\"github\\.com/lowcache/mcp-box((/[^\"]+)?)\"( //.*)?";
  importsOf =
    file:
    concatMap (
      line:
      let
        found = builtins.match importLine line;
      in
      lib.optionals (found != null) [ (builtins.elemAt found 2) ]
    ) (filter builtins.isString (builtins.split "\n" (builtins.readFile file)));

  node = package: {
    key = package;
    files = filesOf package;
  };
in
main:
concatLists (
  builtins.catAttrs "files" (
    builtins.genericClosure {
      startSet = [ (node "/${main}") ];
      operator = { files, ... }: map node (concatMap importsOf (filter isGo files));
    }
  )
)

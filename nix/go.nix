# Builds the Go module's programs, each from only the files it needs, so that
# an edit to one leaves the others (and their images) as they were.
{ pkgs }:
let
  inherit (pkgs) lib;
  inherit (lib) fileset;
  root = ../.;

  version = lib.fileContents ../VERSION;

  goFiles = fileset.fileFilter (file: file.hasExt "go");

  withoutTests =
    dir:
    fileset.unions (
      lib.mapAttrsToList
        (name: type: if type == "directory" then withoutTests (dir + "/${name}") else dir + "/${name}")
        (
          lib.filterAttrs (name: _: name != "testdata" && !lib.hasSuffix "_test.go" name) (
            builtins.readDir dir
          )
        )
    );

  source =
    files:
    fileset.toSource {
      inherit root;
      fileset = fileset.unions (
        [
          ../go.mod
          ../go.sum
        ]
        ++ files
      );
    };

  # The vendor tree follows imports, so it is made from the whole module. One
  # tree and one hash then serve every program. `make vendor-hash` rewrites it.
  vendoring = {
    vendorHash = lib.fileContents ./vendor-hash;
    overrideModAttrs = _: {
      name = "mcp-box-${version}-go-modules";
      src = source [ (goFiles root) ];
    };
  };

  # main:    the main package's folder, relative to the module
  # imports: the other folders of this module that it imports
  # files:   what it needs outside those folders
  buildProgram =
    {
      main,
      pname ? baseNameOf main,
      imports ? [ ],
      files ? [ ],
      ldflags ? [ ],
      passthru ? { },
      meta ? { },
    }:
    pkgs.buildGoModule (
      vendoring
      // {
        inherit pname version passthru;
        src = source (map (dir: withoutTests (root + "/${dir}")) ([ main ] ++ imports) ++ files);
        subPackages = [ main ];
        env.CGO_ENABLED = 0;
        ldflags = [
          "-s"
          "-w"
        ]
        ++ ldflags;
        doCheck = false; # the source holds no tests
        meta = {
          homepage = "https://github.com/lowcache/mcp-box";
          license = lib.licenses.mit;
          mainProgram = baseNameOf main;
        }
        // meta;
      }
    );
in
{
  inherit
    version
    source
    goFiles
    vendoring
    buildProgram
    ;

  # The program in servers/NAME.
  buildServer =
    name:
    buildProgram {
      pname = "mcp-box-${name}";
      main = "servers/${name}";
      imports = [ "servers/internal" ];
      ldflags = [ "-X github.com/lowcache/mcp-box/servers/internal/serve.Version=${version}" ];
    };
}

# Builds the Go module's programs, each from only the files it needs, so that
# an edit to one leaves the others (and their images) as they were.
{ pkgs }:
let
  inherit (pkgs) lib;
  inherit (lib) fileset;
  root = ../.;

  version = lib.fileContents ../VERSION;

  goFiles = fileset.fileFilter (file: file.hasExt "go");
  filesOfProgram = import ./go-files.nix { inherit lib; };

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

  # `main` is the main package's folder, relative to the module.
  buildProgram =
    {
      main,
      pname ? baseNameOf main,
      ldflags ? [ ],
      passthru ? { },
      meta ? { },
    }:
    pkgs.buildGoModule (
      vendoring
      // {
        inherit pname version passthru;
        src = source (filesOfProgram main);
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
      ldflags = [ "-X github.com/lowcache/mcp-box/servers/internal/serve.Version=${version}" ];
    };
}

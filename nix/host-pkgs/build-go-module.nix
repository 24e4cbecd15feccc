# buildGoModule on the host's Go, module cache and build cache. Nothing is
# vendored, so vendorHash is not verified here; `make lint` verifies it.
{ host, runCommand }:
{
  pname,
  version,
  src,
  subPackages,
  vendorHash,
  overrideModAttrs ? _: { },
  ldflags ? [ ],
  env ? { },
  passthru ? { },
  meta ? { },
  ...
}:
let
  # An empty file in the place of nixpkgs' vendor tree. Like that, it has a fixed output, so its
  # source is part of the derivation of whatever uses it, and only vendorHash is part of the result.
  vendoring = {
    name = "${pname}-${version}-go-modules";
    inherit src;
    outputHashAlgo = "sha256";
    outputHash = builtins.hashString "sha256" "";
  };
  goModules = runCommand vendoring.name (vendoring // overrideModAttrs vendoring) "touch $out";

  inputs = {
    inherit
      src
      subPackages
      ldflags
      goModules
      vendorHash
      ;
  };
in
runCommand "${pname}-${version}" (host.goEnv // env // inputs) ''
  export HOME=$(getent passwd "$(id -u)" | cut -d: -f6)
  export GOFLAGS= GOWORK=off GOPROXY=off GOTOOLCHAIN=local
  cd "$src"
  for package in $subPackages; do
    go build -trimpath -buildvcs=false -ldflags "$ldflags -buildid=" -o "$out/bin/" "./$package"
  done
''
// passthru
// {
  inherit
    pname
    version
    passthru
    meta
    ;
}

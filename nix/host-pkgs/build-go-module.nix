# buildGoModule on the host's Go, module cache and build cache. Nothing is
# vendored, so vendorHash is not verified here; `make lint` verifies it.
{ host, runCommand }:
{
  pname,
  version,
  src,
  subPackages,
  ldflags ? [ ],
  env ? { },
  passthru ? { },
  meta ? { },
  ...
}@args:
assert args ? vendorHash;
runCommand "${pname}-${version}" (host.goEnv // env // { inherit src subPackages ldflags; }) ''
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

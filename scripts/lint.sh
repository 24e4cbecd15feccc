#!/usr/bin/env bash
# Runs every linter, and fails at the end if any did.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
cd "$root"
# A cache shared with another checkout replays findings under that one's paths, without their nolint comments.
export GOLANGCI_LINT_CACHE=$root/.dev/lint-cache

failed=()
# step NAME COMMAND...
step() {
	say "$1"
	"${@:2}" || failed+=("$1")
}

# pinned PACKAGE@VERSION ARGS... runs the tool from PATH, or else that version.
pinned() {
	local tool=${1%@*}
	tool=$(type -P "${tool##*/}" || go_tool "$1") || return
	"$tool" "${@:2}"
}

need shellcheck:shellcheck git:git flake8:flake8 mypy:mypy
python=(launcher/internal/source/pypi/steps launcher/internal/guest/sitecustomize.py)

# Debian has none of these. conda-forge has all four ready built, and Go can build two.
golangci=2.12.2 actionlint=1.7.12
linters=$root/.dev/tools/linters-$golangci-$actionlint
PATH=$PATH:$linters/bin
if have micromamba && ! { have golangci-lint && have actionlint && have statix && have deadnix; }; then
	say "installing golangci-lint, actionlint, statix and deadnix"
	micromamba create -qy -p "$linters" -c conda-forge \
		"golangci-lint=$golangci" "actionlint=$actionlint" statix=0.5.8 deadnix=1.3.1 >/dev/null || true
fi

step golangci-lint pinned "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$golangci" run --allow-parallel-runners
step "go vet" go vet -tags platforms ./...
step "go vet for macOS" env GOOS=darwin GOARCH=arm64 go vet ./launcher/cmd/mcp-box
step shellcheck shellcheck -x .ci/run scripts/*.sh scripts/vm/*.sh tests/pages/*.sh nix/host-pkgs/*.sh nix/images/browser/*.sh
step flake8 flake8 --max-line-length 120 "${python[@]}"
step mypy mypy --strict --cache-dir .dev/mypy "${python[@]}"
step actionlint pinned "github.com/rhysd/actionlint/cmd/actionlint@v$actionlint"
if have statix && have deadnix; then
	step statix statix check .
	step deadnix deadnix --fail flake.nix nix tests
else
	say "skipped statix and deadnix, which are not installed (nix develop has them)"
fi
step "image descriptions" scripts/describe-images.sh check
step "vendor hash" scripts/vendor-hash.sh check

((${#failed[@]} == 0)) || die "failed: $(printf '%s; ' "${failed[@]}")"

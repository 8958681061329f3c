# shellcheck shell=bash
# The checks behind ./dev lint. Each takes a finished build directory with the tests in it.

# sources PATHSPEC... prints the matching files, committed or not, each ended by a NUL.
sources() {
    git ls-files -z --cached --others --exclude-standard -- "$@"
}

lint_format() {
    sources '*.c' '*.h' '*.cc' '*.cpp' | xargs -0 -r clang-format --dry-run --Werror
}

lint_shell() {
    sources dev .ci/run '*.sh' | xargs -0 -r shellcheck --external-sources
}

lint_go() {
    local directory

    ! sources '*.go' | xargs -0 -r gofmt -d 2>&1 | grep . || return
    for directory in $(sources '*.go' | xargs -0 -r dirname | sort -u); do
        GO111MODULE=off GOPATH=/usr/share/gocode GOCACHE=$PWD/build/go-cache \
            go vet "./$directory" || return
    done
}

lint_tidy() {
    sources '*.c' ':!tests/rigs/guest/fakept.c' |
        xargs -0 -r -n 1 -P "$(nproc)" clang-tidy --quiet -p "$1" 2>&1 |
        sed -E '/^[0-9]+ warnings? generated\.$/d'
}

# Runs every check, so that one run shows all there is to fix.
lint_all() {
    local check failed=()

    for check in format shell go tidy; do
        step "Lint: $check"
        "lint_$check" "$1" || failed+=("$check")
    done
    if ((${#failed[@]} > 0)); then
        echo "Lint failed: ${failed[*]}" >&2
        return 1
    fi
    echo "Lint passed."
}

# shellcheck shell=bash
# The checks behind ./dev lint. Each is given a finished build with the tests in it, and the
# directory of the guest's kernel.

# sources PATHSPEC... prints the matching files, committed or not, each ended by a NUL.
sources() {
    git ls-files -z --cached --others --exclude-standard -- "$@"
}

lint_format() {
    sources '*.c' '*.h' '*.cc' '*.cpp' | xargs -0 -r clang-format --dry-run --Werror
}

lint_shell() {
    sources dev .ci/run '*.sh' '*.bash' 'debian/*.postrm' | xargs -0 -r shellcheck --external-sources
}

lint_includes() {
    sources {client,common,daemon,proto}/'*.[chS]' |
        xargs -0 awk -f tools/include-order.awk tools/include-order.txt
}

# What ./dev builds with, the Debian packages must ask for too.
lint_debian() {
    local name status=0

    # shellcheck disable=SC2154 # ./dev sets it.
    for name in "${build_packages[@]}"; do
        if [[ $name != gcc && $name != libc6-dev ]] && ! grep -qx " $name," debian/control; then
            echo "Build-Depends in debian/control lacks $name." >&2
            status=1
        fi
    done
    return "$status"
}

go_vet() {
    GO111MODULE=off GOPATH=/usr/share/gocode GOCACHE=$PWD/build/go-cache go vet "$@"
}

# In tests/programs, each file is a program of its own.
lint_go() {
    local path

    ! sources '*.go' | xargs -0 -r gofmt -d 2>&1 | grep . || return
    for path in tests/programs/*.go tests/guest/self-checking/*.go ./tests/rigs/varlink-client; do
        go_vet "$path" || return
    done
}

# A Node.js that is not Debian's does not look for modules where Debian puts them.
lint_page() {
    local page=client/export/page status=0
    local -x NODE_PATH=/usr/share/nodejs

    eslint --format unix "$page/script" || status=1
    tsc --project "$page/script" || status=1
    node tools/lint-css.js "$page/page.css" || status=1
    return "$status"
}

# Even when quiet, clang-tidy counts the warnings that it found in system headers.
without_counts() {
    sed -E '/^[0-9]+ warnings? generated\.$/d'
}

tidy_each() {
    xargs -0 -r -n 1 -P "$(nproc)" clang-tidy --quiet "$@" 2>&1 | without_counts
}

# The analyser's default of 225,000 steps a function would take half of CI's time. Each assertion
# doubles the paths through a test, so it follows fewer still there.
lint_tidy() {
    local status=0

    sources '*.c' ':!tests/' ':!*.bpf.c' |
        tidy_each -p "$1" --extra-arg={-Xclang,-analyzer-config,-Xclang,max-nodes=20000} || status=1
    sources '*.bpf.c' | xargs -0 -I{} clang-tidy --quiet {} -- -target bpf -I. \
        -idirafter /usr/include/x86_64-linux-gnu 2>&1 | without_counts || status=1
    sources 'tests/*.c' ':!tests/rigs/guest/*.c' |
        tidy_each -p "$1" --extra-arg={-Xclang,-analyzer-config,-Xclang,max-nodes=2000} || status=1
    return "$status"
}

# The guest's modules are kernel code, whose callbacks have fixed parameters and whose headers
# initialise variables from themselves.
lint_module() {
    local headers=$2/headers common flags=() directory
    local checks=-misc-unused-parameters,-readability-non-const-parameter
    checks+=,-clang-analyzer-core.uninitialized.Assign

    common=$(compgen -G "$2/tree/usr/src/*-common")
    for directory in {"$common","$headers"}/{arch/x86/,}include{,/uapi,/generated,/generated/uapi}; do
        flags+=(-isystem "$directory")
    done
    clang-tidy --quiet --checks="$checks" \
        tests/rigs/guest/*.c -- -std=gnu11 -O2 -nostdinc "${flags[@]}" \
        -D__KERNEL__ -DMODULE -DCC_USING_FENTRY -DKBUILD_MODNAME='"fakept"' \
        -include linux/kconfig.h -include linux/compiler_types.h 2>&1 | without_counts
}

# Runs every check, so that one run shows all there is to fix, and ends with the start of each that
# failed.
lint_all() {
    local check failed=()

    for check in format includes shell debian go page tidy module; do
        step "Lint: $check"
        "lint_$check" "$@" 2>&1 | tee "$1/lint-$check.log" || failed+=("$check")
    done
    for check in "${failed[@]}"; do
        step "The first findings of lint: $check"
        head -n 15 "$1/lint-$check.log" | cut -c 1-200
    done
    if ((${#failed[@]} > 0)); then
        echo "Lint failed: ${failed[*]}" >&2
        return 1
    fi
    echo "Lint passed."
}

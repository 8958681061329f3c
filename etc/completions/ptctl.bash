# shellcheck shell=bash
# Completion for bash, with bash-completion. The program itself answers: see common/completion.h.
# Names are never expanded or evaluated, since whoever is recorded chooses them.

# Offers each line of its input that begins with the word at the cursor.
_ptctl_offer() {
    local candidate

    while IFS=$'\t' read -r candidate _; do
        if [[ -n $candidate && $candidate == "$cur"* ]]; then
            printf -v candidate %q "$candidate"
            COMPREPLY+=("${candidate//\\,/,}")
        fi
    done
}

# Completes the command that begins at this index of `words`. Bash's own list of words is longer,
# as it also splits at = and :.
_ptctl_command_at() {
    local IFS='' index=0 before joined=''

    before=${words[*]:0:$1}
    while ((${#joined} < ${#before})); do
        joined+=${COMP_WORDS[index++]}
    done
    unset IFS
    _command_offset "$index"
}

_ptctl() {
    # shellcheck disable=SC2034 # _init_completion sets them all.
    local cur prev words cword split kind count typed

    _init_completion -s -n : || return
    typed=("${words[@]/#\~\//$HOME/}")
    {
        read -r kind count
        _ptctl_offer
    } < <(timeout 2 "${typed[0]}" --complete "${typed[@]:1:cword}" 2>/dev/null)

    case $kind in
    command) _ptctl_command_at $((cword + 1 - count)); return ;;
    files) [[ -z $cur && ${#COMPREPLY[@]} -gt 1 ]] || _filedir ;;
    directories) _filedir -d ;;
    pids) _pids ;;
    units)
        _ptctl_offer < <(systemctl list-units --type service,scope --state running --plain \
            --no-legend 2>/dev/null | cut -d ' ' -f 1)
        ;;
    esac
    __ltrim_colon_completions "$cur"
}

complete -F _ptctl ptctl pttraced pttrace-alerts

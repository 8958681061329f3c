# shellcheck shell=bash
# Completion for bash, with bash-completion. Commands and options come from --help.
# Names are never expanded or evaluated, since whoever is recorded chooses them.

# Offers each line of its input that begins with the word at the cursor.
_ptctl_offer() {
    local candidate

    while IFS= read -r candidate; do
        if [[ -n $candidate && $candidate == "$cur"* ]]; then
            printf -v candidate %q "$candidate"
            COMPREPLY+=("${candidate//\\,/,}")
        fi
    done
}

# _ptctl_ask COMMAND KEY prints the values of KEY in the daemon's answer, if that comes soon.
_ptctl_ask() {
    timeout 2 "$ptctl" "${socket[@]}" "$1" --json 2>/dev/null |
        grep -oP "[{,]\"$2\":\"\\K[^\"\\\\]*(?=\")"
}

_ptctl_units() {
    _ptctl_ask list unit
    systemctl list-units --type service,scope --state running --plain --no-legend 2>/dev/null |
        cut -d ' ' -f 1
}

# _ptctl_value OPTION PLACEHOLDER
_ptctl_value() {
    case $1:$2 in
    --unit:*) _ptctl_offer < <(_ptctl_units) ;;
    --engine:LIST) _ptctl_offer < <(printf '%s\n' auto pt trail sample) ;;
    --engine:*) _ptctl_offer < <(printf '%s\n' pt trail sample) ;;
    --timing:*) _ptctl_offer < <(printf '%s\n' low normal high) ;;
    --decoder:*) _ptctl_offer < <(printf '%s\n' auto libipt) ;;
    --format:*) _ptctl_offer < <(printf '%s\n' perfetto events svg folded perf) ;;
    *:DIR*) _filedir -d ;;
    *'|'*) _ptctl_offer <<<"${2//|/$'\n'}" ;;
    *:FILE | *:PATH) _filedir ;;
    esac
}

# _ptctl_operand COMMAND
_ptctl_operand() {
    case $1 in
    attach) _pids ;;
    snapshot | arm | stop) _ptctl_offer < <(_ptctl_ask list name) ;;
    rm) _ptctl_offer < <(echo latest; _ptctl_ask recordings path | sed 's|.*/||') ;;
    report | decode | diff | view)
        _ptctl_offer < <(echo latest; _ptctl_ask recordings path)
        [[ -z $cur && ${#COMPREPLY[@]} -gt 1 ]] || _filedir
        ;;
    '' | help)
        _ptctl_offer < <("$ptctl" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\) .*/\1/p')
        ;;
    esac
}

_ptctl() {
    local cur prev words cword split ptctl=${1/#\~\//$HOME/} command='' socket=() i word
    local -A placeholders=([--socket]=PATH [--json]='' [--help]='' [--version]='')

    _init_completion -s -n : || return

    for ((i = 1; i < cword; i++)); do
        word=${words[i]}
        if [[ $command == run && $word == -- ]]; then
            _ptctl_command_at $((i + 1))
            return
        elif [[ $word == -* ]]; then
            [[ $word == --socket=* ]] && socket=("$word")
            [[ $word == --socket ]] && socket=("$word" "${words[i + 1]/#\~\//$HOME/}")
            [[ ${placeholders[$word]-} ]] && ((i++))
        elif [[ $command == run ]]; then
            _ptctl_command_at "$i"
            return
        elif [[ -z $command ]]; then
            command=$word
            _ptctl_read_options "$ptctl" "$command"
        fi
    done

    if [[ $prev == -* && ${placeholders[$prev]-} ]]; then
        _ptctl_value "$prev" "${placeholders[$prev]}"
    elif [[ $split == true ]]; then
        return
    elif [[ $cur == -* ]]; then
        _ptctl_offer < <(printf '%s\n' "${!placeholders[@]}")
    elif [[ $command == run ]]; then
        _ptctl_command_at "$cword"
    else
        _ptctl_operand "$command"
    fi
    __ltrim_colon_completions "$cur"
}

# _ptctl_read_options COMMAND... fills `placeholders` with its options, and what each takes.
_ptctl_read_options() {
    local line pattern='^  ((-.), |    )(--[a-z-]+)( ([^ ]+))?'

    placeholders=()
    while IFS= read -r line; do
        [[ $line =~ $pattern ]] || continue
        placeholders[${BASH_REMATCH[3]}]=${BASH_REMATCH[5]}
        [[ -z ${BASH_REMATCH[2]} ]] || placeholders[${BASH_REMATCH[2]}]=${BASH_REMATCH[5]}
    done < <("$@" --help 2>/dev/null)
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

_ptctl_daemon() {
    local cur prev words cword split
    local -A placeholders

    _init_completion -s || return
    _ptctl_read_options "${1/#\~\//$HOME/}"
    if [[ $prev == -* && ${placeholders[$prev]-} ]]; then
        _ptctl_value "$prev" "${placeholders[$prev]}"
    else
        _ptctl_offer < <(printf '%s\n' "${!placeholders[@]}")
    fi
}

complete -F _ptctl ptctl
complete -F _ptctl_daemon pttraced pttrace-alerts

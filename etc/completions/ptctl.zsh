#compdef ptctl pttraced pttrace-alerts
# Completion for zsh. Commands and options come from --help.

# _ptctl_ask COMMAND KEY sets `reply` to the values of KEY in the daemon's answer, if that comes soon.
_ptctl_ask() {
    local at=${opt_args[--socket]:-$socket}

    at=${${(Q)at}/#\~\//$HOME/}
    reply=(${(f)"$(timeout 2 $ptctl ${at:+--socket=$at} $1 --json 2>/dev/null |
        grep -oP "[{,]\"$2\":\"\\K[^\"\\\\]*(?=\")")"})
}

_ptctl_commands() {
    local -a commands=(
        ${(f)"$($ptctl --help | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\)  */\1:/p')"}
    )

    _describe command commands
}

_ptctl_sessions() {
    _ptctl_ask list name
    _wanted sessions expl session compadd -a reply
}

_ptctl_units() {
    _ptctl_ask list unit
    reply+=(${${(f)"$(systemctl list-units --type service,scope --state running --plain \
        --no-legend 2>/dev/null)"}%% *})
    _wanted units expl unit compadd -a reply
}

_ptctl_stored() {
    _ptctl_ask recordings path
    _wanted recordings expl recording compadd -- latest ${reply:t}
}

_ptctl_sources() {
    _ptctl_ask recordings path
    _alternative 'recordings:recording:compadd -- latest $reply' 'files:file:_files'
}

# _ptctl_action OPTION PLACEHOLDER sets REPLY to what completes the option's value.
_ptctl_action() {
    case $1:$2 in
    --unit:*) REPLY=_ptctl_units ;;
    --engine:LIST) REPLY='_sequence compadd - auto pt trail sample' ;;
    --engine:*) REPLY='(pt trail sample)' ;;
    --timing:*) REPLY='(low normal high)' ;;
    --decoder:*) REPLY='(auto libipt)' ;;
    --format:*) REPLY='(perfetto events svg folded perf)' ;;
    *:DIR*) REPLY='_files -/' ;;
    *'|'*) REPLY="(${2//|/ })" ;;
    *:FILE | *:PATH) REPLY=_files ;;
    *) REPLY=' ' ;;
    esac
}

# _ptctl_read_options [COMMAND] adds its options to `specs`, in the form that _arguments takes.
_ptctl_read_options() {
    local help=$($ptctl $1 --help 2>/dev/null) line letter name placeholder rest

    # After a long option, its description has the next line.
    for line in ${(f)${help//$'\n'        /  }}; do
        [[ $line =~ '^  ((-.), |    )(--[a-z-]+)( ([^ ]+))? +(.*)' ]] || continue
        letter=$match[2] name=$match[3] placeholder=$match[5]
        rest="[${match[6]//(#m)[][\\:]/\\$MATCH}]"
        if [[ -n $placeholder ]]; then
            _ptctl_action $name $placeholder
            rest+=":${placeholder//:/\\:}:$REPLY"
        fi
        specs+=("*$name${placeholder:+=}$rest" ${letter:+"$letter${placeholder:++}$rest"})
    done
}

_ptctl_command() {
    local socket=${opt_args[--socket]-}

    _ptctl_read_options $words[1]
    case $words[1] in
    attach) specs+=('*:pid:_pids') ;;
    run) specs+=('(-)1:command:_command_names -e' '*::argument:_normal') ;;
    snapshot | arm | stop) specs+=('1:session:_ptctl_sessions') ;;
    rm) specs+=('*:recording:_ptctl_stored') ;;
    report | decode | diff | view) specs+=('*:source:_ptctl_sources') ;;
    help) specs=('1:command:_ptctl_commands') ;;
    esac
    _arguments -S : $specs
}

_ptctl() {
    local ptctl=${${(Q)words[1]}/#\~\//$HOME/} socket context state state_descr line expl
    local REPLY MATCH MBEGIN MEND
    local -a reply match mbegin mend specs
    local -A opt_args

    if [[ $service != ptctl ]]; then
        _ptctl_read_options
        _arguments : $specs
        return
    fi

    _arguments \
        "--socket=[The daemon's socket]:PATH:_files" \
        '--json[Print JSON]' \
        '(- *)--help[Show the commands]' \
        '(- *)--version[Show the version]' \
        '(-)1:command:_ptctl_commands' \
        '*::argument:->command' && return
    [[ $state == command ]] && _ptctl_command
}

_ptctl "$@"

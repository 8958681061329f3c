#compdef ptctl pttraced pttrace-alerts
# Completion for zsh. The program itself answers: see common/completion.h.

local -a typed=("${(@)${(@Q)words[1,CURRENT]}/#\~\//$HOME/}") answer
answer=(${(f)"$(timeout 2 $typed[1] --complete "${(@)typed[2,-1]}" 2>/dev/null)"})

local kind=$answer[1] result=1
if [[ $kind == command\ * ]]; then
    compset -n $((CURRENT + 1 - ${kind#command }))
    _normal
    return
fi

compset -P 1 '--[^=]#='
case $kind in
files) _files && result=0 ;;
directories) _files -/ && result=0 ;;
pids) _pids && result=0 ;;
units)
    answer+=(${${(f)"$(systemctl list-units --type service,scope --state running --plain \
        --no-legend 2>/dev/null)"}%% *})
    ;;
esac

# _describe takes WORD:DESCRIPTION, with a backslash before any colon or backslash in WORD.
local MATCH MBEGIN MEND
answer=(${${${answer[2,-1]}//(#m)[\\:]/\\$MATCH}/$'\t'/:})
_describe word answer || return result

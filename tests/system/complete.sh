#!/bin/bash
# Usage: complete.sh bash|zsh DIRECTORY LINE
#
# Types LINE into an interactive shell on a terminal, has it insert every completion, and prints
# the words that a command would then get, one on each line. DIRECTORY becomes the shell's home.
set -euo pipefail

completions=$(realpath "$(dirname "$0")/../../etc/completions")
shell=$1 line=$3
export HOME=$2 TERM=xterm

mkdir -p "$HOME/functions"
cd "$HOME"
cp "$completions/ptctl.bash" functions/ptctl
cp "$completions/ptctl.zsh" functions/_ptctl

cat >.bashrc <<'END'
source /usr/share/bash-completion/bash_completion
source ~/functions/ptctl
bind '"\C-b": insert-completions'
END
cat >.zshrc <<'END'
fpath=(~/functions $fpath)
autoload compinit && compinit -u
zle -C every-match complete-word _generic
zstyle ':completion:every-match:*' completer _all_matches _complete
zstyle ':completion:every-match:*' insert true
bindkey -e && bindkey '^B' every-match
END

# Ctrl-B completes, and Ctrl-A goes back to the start of the line.
rm -f .words
printf '%s\002\001printf "%%s\\n" >.words \nexit\n' "$line" |
    script --quiet --command "$shell -i" /dev/null >&2
cat .words

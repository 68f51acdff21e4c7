# Completes vyre-client, vyred and vyre-exporter in Bash, with the words of their own help.
# shellcheck shell=bash

_vyre() {
    local program=$1 word=$2 previous=$3 command='' words i
    case $previous in
    --device) words="auto gpu cpu" ;;
    --group) words=$(id -nG) ;;
    --socket | --config | --cache-dir | --output | -o) return ;; # Bash falls back to files.
    *)
        for ((i = 1; i < COMP_CWORD; i++)); do
            [[ $command || ${COMP_WORDS[i]} == -* || ${COMP_WORDS[i - 1]} == --socket ]] ||
                command=${COMP_WORDS[i]}
        done
        [[ $program == *vyre-client ]] || command=''
        if [[ $word == -* || $program != *vyre-client ]]; then
            words="--help --socket $("$program" ${command:+"$command"} --help 2>/dev/null |
                grep -oE -- '--[a-z][a-z-]+')"
        elif [[ ! $command || $command == help ]]; then
            words=$("$program" --help | awk '/^  [a-z]/ { print $1 }')
        elif [[ $command == selftest || $previous =~ ^(run|explain|profile|ops)$ ]]; then
            words=$("$program" ops | awk '/^  [a-z]/ { print $1 }')
            [[ $command =~ run|explain|profile ]] && words+=" $(compgen -f -X '!*.vyre' -- "$word")"
        fi
        ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "${words:-}" -- "$word" | sort -u)
}

complete -o default -F _vyre vyre-client vyred vyre-exporter

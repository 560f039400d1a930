# Bash completion for hookperf. Commands, tools, flags and events all come from the program itself.
# shellcheck shell=bash

# Prints the flags of a command, a line each: SHORT LONG VALUE, with "-" for what is absent.
_hookperf_flags() {
    "$1" "$2" --help 2>/dev/null |
        sed -nE 's/^  (-[[:alnum:]],|   ) (--[a-z-]+) ([^ ]*) .*/\1 \2 \3/p' |
        sed -E 's/^ +/- /; s/, / /; s/ $/ -/'
}

# The same for a tool or `trace`, which has its own flags and those of the command that it stands
# for. Asking runs a script's top level, so a script that is given by its path is not asked.
_hookperf_tool_flags() {
    local program=$1 tool=$2 base=record
    [[ " $* " != *' -i '* && " $* " != *' --input'[\ =]* ]] || base=replay
    [[ $tool == *[./]* ]] || "$program" "$tool" --help 2>/dev/null |
        sed -nE '/^Options of /,/^$/ {
            s/^  --\[no-\]([^ ]+) .*/- --\1 -\n- --no-\1 -/p
            s/^  (--[^ ]+) .*/- \1 VALUE/p
        }'
    printf '%s\n' '- --save FILE' '-i --input FILE'
    _hookperf_flags "$program" "$base"
}

_hookperf_list() {
    "$1" list "${@:2}" 2>/dev/null | cut -d ' ' -f 1
}

# Usage: _hookperf_events TYPED PROGRAM
_hookperf_events() {
    local last=${1##*,} pattern=
    [[ ! $last =~ ^(kprobe|(uprobe|usdt):.+): ]] || pattern="$last*"
    _hookperf_list "$2" events "$pattern" | sed "s|^|${1%"$last"}|"
}

# Only tools are asked here too.
_hookperf_settings() {
    local program=$1 previous='' word
    for word; do
        if [[ $previous =~ ^(-s|--script)$ && $word != *[./]* ]]; then
            "$program" record -s "$word" --help 2>/dev/null | sed -nE 's/^  --set ([^=]+=).*/\1/p'
        fi
        previous=$word
    done
}

# Usage: _hookperf_candidates TYPED PROGRAM [WORD]...
_hookperf_candidates() {
    local typed=$1 program=$2 command=${3-} short long value flags
    shift
    if (($# == 1)); then
        "$program" --help | sed -nE 's/^  ([^ ]+) .*/\1/p'
        return
    elif [[ $command == list ]]; then
        (($# > 2)) || "$program" list --help | sed -nE 's/.*hookperf list ([a-z]+).*/\1/p'
        (($# == 2)) || [[ $3 != events ]] || _hookperf_events "$typed" "$program"
        return
    elif [[ " $* " == *' -- '* ]]; then
        [[ ${!#} != -- ]] || compgen -c -- "$typed"
        return
    fi
    case $command in
    record | replay | test | attach | doctor) flags=$(_hookperf_flags "$program" "$command") ;;
    *) flags=$(_hookperf_tool_flags "$@") ;;
    esac
    while read -r short long value; do
        if [[ $value != - && $value != \[* && (${!#} == "$short" || ${!#} == "$long") ]]; then
            case $long in
            --script) _hookperf_list "$program" tools && compgen -f -- "$typed" ;;
            --event) _hookperf_events "$typed" "$program" ;;
            --set) _hookperf_settings "$@" ;;
            esac
            return
        fi
    done <<<"$flags"
    if [[ $typed == -* ]]; then
        awk '!seen[$2]++ { print $2 }' <<<"$flags"
    elif [[ $command == trace ]]; then
        _hookperf_events "$typed" "$program"
    elif [[ $command == record ]]; then
        compgen -c -- "$typed"
    fi
}

_hookperf() {
    local line=${COMP_LINE:0:COMP_POINT} words candidate
    local typed=${line##*[[:space:]]}
    # Bash replaces only what follows a colon, as in sched:sched_switch.
    local kept=${typed%"${typed##*["$COMP_WORDBREAKS"]}"}

    read -ra words <<<"${line%"$typed"}"
    words[0]=${words[0]/#\~\//$HOME/}
    COMPREPLY=()
    while read -r candidate; do
        [[ $candidate != "$typed"* ]] || COMPREPLY+=("${candidate#"$kept"}")
    done < <(_hookperf_candidates "$typed" "${words[@]}")
    if [[ ${COMPREPLY[0]-} == *= ]]; then
        compopt -o nospace 2>/dev/null
    elif [[ -e ${COMPREPLY[0]-} ]]; then
        compopt -o filenames 2>/dev/null
    fi
    return 0
}

complete -o default -F _hookperf hookperf

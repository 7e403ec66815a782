# shellcheck shell=bash
# Bash completion for agent-init.

_agent_init() {
    local flags='--containment --exec --learn --check-policy --compile-policy --describe --why
        --doctor --status --metrics --rpc --publish --subscribe --pending --approve --reject
        --serve-egress --help --version --policy --manifest --allow --hide --user --env --proxy-only --best-effort
        --grace --memory
        --timeout --max-output --spill --services --audit-log --log-format --trace-denials --app -o --strict
        --always --quiet --json
        --readonly --protect --changes --grant --revoke --reload --watch --for --ask --with --show --cache --keep-groups --cwd --berth'
    local kinds='filesystem:read: filesystem:write: network:host: network:connect: network:bind:
        network:private: network:localhost: system:debug: system:ipc:'
    local words word previous offer before

    # Bash splits COMP_WORDS at colons, which every capability has.
    read -ra words <<<"${COMP_LINE:0:COMP_POINT}."
    word=${words[-1]%.} previous=${words[-2]}
    COMPREPLY=()

    if [[ $previous == -- ]]; then
        offer=(-c)
    elif [[ " ${words[*]} " == *" -- "* ]]; then
        return
    else
        case $previous in
        --protect) offer=(-W 'git tools env') ;;
        --readonly | --changes) offer=(-f) ;;
        --containment) offer=(-W 'read-only workspace-write danger-full-access') ;;
        --log-format) offer=(-W 'berth text') ;;
        --with) offer=(-W 'git ssh-agent') ;;
        --env) offer=(-e) ;;
        --allow | --why | --grant | --revoke)
            compopt -o nospace 2>/dev/null
            offer=(-W "$kinds")
            [[ $word =~ ^filesystem:(read|write): ]] && return # Bash completes the path.
            ;;
        --rpc | --publish | --subscribe | --approve | --reject | --user | --grace | --timeout | \
            --memory | --max-output | --app | --for)
            compopt +o default 2>/dev/null
            return
            ;;
        *)
            [[ $word == -* || ($previous == "${words[0]}" && -z $word) ]] || return 0
            offer=(-W "$flags")
            ;;
        esac
    fi
    mapfile -t COMPREPLY < <(compgen "${offer[@]}" -- "$word")

    # Bash replaces only what follows the last colon.
    before=${word%"${word##*:}"}
    [[ $COMP_WORDBREAKS != *:* ]] || COMPREPLY=("${COMPREPLY[@]#"$before"}")
}

complete -o default -F _agent_init agent-init

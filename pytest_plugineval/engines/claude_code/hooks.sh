# Stands in for a plugin's hook in Claude Code, and has hooks.py run it. This is not confined, so it
# starts nothing that the workspace or PATH could supply.
# stand_ins.py puts the interpreter, $port, $token and $folder above this.

if [ -n "${PLUGINEVAL_SERVER-}" ]; then
    exec 2> >(command -p tail -c 2000 >"$folder/$PLUGINEVAL_SERVER")
    unset PLUGINEVAL_SERVER
    PATH=${PATH#"$folder":}
    exec /bin/sh -c "exec $1"
fi

exec 3<>"/dev/tcp/127.0.0.1/$port" || exit 126
{
    printf '%s\0' "$token" "${0##*/}" "$PWD" "$#" "$@"
    for name in $(compgen -e); do printf '%s=%s\0' "$name" "${!name}"; done
    printf '\0' && command -p cat && printf '\0'
} >&3 || exit 126
IFS= read -r -d '' code <&3 && IFS= read -r -d '' errors <&3 || exit 126
printf '%s' "$errors" >&2
command -p cat <&3
exit "$code"

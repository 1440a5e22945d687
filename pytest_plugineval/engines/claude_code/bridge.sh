# Stands in for bash in Claude Code, and has the run's sandbox execute each command.
# stand_ins.py puts the interpreter, $port, $token and $folder above this.

exec 3<>"/dev/tcp/127.0.0.1/$port" || exit 126
# Claude Code may start its shell elsewhere, and name the real folder in this variable.
printf '%s\0' "$token" "$$" "${__CLAUDE_CC_RETURN_TO:-$PWD}" "${!#}" >&3
command -p cat <&3
read -r code 2>/dev/null <"$folder/$$" || exit 126
exit "$code"

# Lives in a run's sandbox and starts its commands. Written for Bash 3.2, which macOS has.
#
# Reads:   run ID | kill GROUP
# Writes:  ready | started ID GROUP | ended ID CODE | lingers ID
# In the folder $1, ID.in holds a job's folder, prelude and command, each ended by a NUL.
# ID.out and ID.cwd are pipes, for its output and for the folder where it ended.

control=$1

# On one line, so that line numbers in errors are the command's own. The folder is reported
# twice because a command may replace the trap.
job='IFS= read -rd "" __cwd; IFS= read -rd "" __prelude; IFS= read -rd "" __command;'
job+=' exec </dev/null; __pipe=$1; shift;'
job+=' __report() { builtin pwd -P >>"$__pipe" || :; return "$1"; };'
job+=' cd -- "$__cwd" || exit; trap "{ __report 0; } 2>/dev/null" EXIT;'
job+=' eval "$__prelude"; eval "$__command"; { __report $?; } 2>/dev/null'

run() {
    set -m # a process group for each job, so that it can be killed whole
    "$BASH" -c "$job" bash "$control/$1.cwd" <"$control/$1.in" >"$control/$1.out" 2>&1 &
    group=$!
    trap 'kill -KILL -- "-$group"' TERM
    echo "started $1 $group"
    wait "$group"
    code=$?
    if kill -0 -- "-$group"; then echo "lingers $1"; fi
    echo "ended $1 $code"
}

serve() {
    set -m # or else jobs would ignore SIGINT
    printf '\nready\n'
    while read -r verb argument; do
        case $verb in
        run) run "$argument" </dev/null & ;;
        kill) kill -KILL -- "-$argument" ;;
        esac
    done
    # The input also ends when pytest is killed outright.
    kill $(jobs -p)
}

# Process 1 cannot be killed from inside, and would leave jobs unreported after `pkill -9 bash`.
(serve) 2>/dev/null
exit

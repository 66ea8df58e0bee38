# Readies a fresh bash for one command (it is read through BASH_ENV). Descriptor 3 leads to the executor.
unset BASH_ENV

# Node gives children socket pairs, on which `> /dev/stderr` fails. A here-string is a real pipe and costs no fork:
# empty three of them, and reopen two for writing. The executor opens 4 and 5 through /proc.
exec <<<'' 4<<<'' 5<<<''
read -r; read -ru4; read -ru5
exec >/proc/self/fd/4 2>/proc/self/fd/5
echo >&3

# A script that sets the command's folder and environment, and leaves the command in $__command.
read -ru3 -N 2000000000
echo >&3
exec 3<&- 4<&- 5<&-
eval "$REPLY"
unset REPLY

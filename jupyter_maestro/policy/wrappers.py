"""Programs that run other programs, and where among their arguments those are named."""

import re

SHELLS = frozenset(("sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "csh", "tcsh"))
_INTERPRETER = re.compile(r"python[\d.]*|perl|ruby|node|php")

# For each: the options that take a value, and how many operands come before the command.
_WRAPPERS = {
    "env": ("-u -C --unset --chdir", 0),
    "nice": ("-n --adjustment", 0),
    "ionice": ("-c -n --class --classdata", 0),
    "timeout": ("-s -k --signal --kill-after", 1),
    "sudo": ("-u -g -h -p -C -D -R -T -U -r -t --user --group --host --chdir --prompt", 0),
    "doas": ("-u -C", 0),
    "pkexec": ("--user", 0),
    "runuser": ("-u -g -G --user --group", 0),
    "stdbuf": ("-i -o -e", 0),
    "time": ("-f -o --format --output", 0),
    "exec": ("-a", 0),
    "xargs": ("-a -d -E -I -L -n -P -s", 0),
    "watch": ("-n --interval", 0),
    "strace": ("-o -e -p -s -u", 0),
    "nsenter": ("-t -S -G --target", 0),
    "systemd-run": ("-u -p --unit --property", 0),
    "flock": ("-w -E --timeout", 1),
    "chroot": ("", 1),
    "taskset": ("", 1),
    "chrt": ("", 1),
    **dict.fromkeys(("nohup", "setsid", "command", "builtin", "busybox", "toybox", "unshare"), ("", 0)),
    **dict.fromkeys(("coproc", "fakeroot", "setpriv", "unbuffer", "then", "do", "else", "!", "{"), ("", 0)),
}


def is_interpreter(name: str) -> bool:
    return name in SHELLS or name in ("source", ".") or bool(_INTERPRETER.fullmatch(name))


def inner_commands(name: str, arguments: list[str]) -> list[list[str]]:
    if name == "find":
        starts = [i + 1 for i, word in enumerate(arguments[:-1]) if word in ("-exec", "-execdir", "-ok")]
        return [arguments[start:] for start in starts]
    if name not in _WRAPPERS or (name == "command" and arguments[:1] in (["-v"], ["-V"])):
        return []
    with_value, operands = _WRAPPERS[name][0].split(), _WRAPPERS[name][1]
    position = 0
    while position < len(arguments):
        word = arguments[position]
        if word in with_value or (re.fullmatch(r"-[a-zA-Z]+", word) and f"-{word[-1]}" in with_value):
            position += 1
        elif not word.startswith("-") and not re.match(r"\w+=", word):
            if not operands:
                return [arguments[position:]]
            operands -= 1
        position += 1
    return []


def inner_script(name: str, arguments: list[str]) -> str | None:
    """The text that `name` would run as a shell command."""
    if name == "eval":
        return " ".join(arguments)
    if name == "trap":
        return next((word for word in arguments if not word.startswith("-")), None)
    if name == "watch":
        return next((" ".join(words) for words in inner_commands(name, arguments)), None)
    if name in SHELLS or name in ("su", "runuser", "flock", "script", "env"):
        flag = r"-S|--split-string" if name == "env" else r"-[a-zA-Z]*c[a-zA-Z]*|--command"
        for position, word in enumerate(arguments):
            if re.fullmatch(flag, word):
                return next((later for later in arguments[position + 1 :] if not later.startswith("-")), None)
    return None


def program_argument(name: str, arguments: list[str]) -> str | None:
    """The file or the text that an interpreter is given to run."""
    skip = False
    for word in arguments:
        if word == "-" or (name in SHELLS and re.fullmatch(r"-[a-z]*s[a-z]*", word)):
            return None
        if not skip and not word.startswith(("-", "+")):
            return word
        skip = bool(re.fullmatch(r"[-+][a-z]*[oO]" if name in SHELLS else r"-[WX]", word))
    return None


def reads_program_from_stdin(name: str, arguments: list[str]) -> bool:
    if name in ("su", "sudo"):
        return not inner_commands(name, arguments)
    if not is_interpreter(name) or {"--version", "--help", "-V"}.intersection(arguments):
        return False
    if name not in SHELLS and any(re.match(r"-[a-z]*[cem].", word) for word in arguments[:1]):
        return False  # as in `python -mjson.tool`
    return program_argument(name, arguments) in (None, "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")

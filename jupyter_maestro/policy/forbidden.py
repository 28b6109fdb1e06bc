"""Commands that never run, whatever asks or grants. This catches accidents; the sandbox is the boundary."""

import posixpath
import re
from fnmatch import fnmatchcase

from .shell import Command, Feed, Script
from .wrappers import is_interpreter, program_argument, reads_program_from_stdin

DISKS = "wiping or formatting disks"
POWER = "shutting down or rebooting"
USERS = "changing system users"
PASSWORDS = "reading the system's password files"
DOWNLOAD = "piping a download into a shell"

_PROGRAMS = {
    DISKS: r"mkfs(\..*)?|mke2fs|mkdosfs|mkntfs|mkswap|newfs.*|wipefs|blkdiscard|[cs]?[fg]disk|parted|"
    r"pvcreate|(lv|vg|pv)remove",
    POWER: r"shutdown|reboot|halt|poweroff|kexec",
    USERS: r"(user|group)(add|del|mod)|(add|del)(user|group)|g?passwd|chg?passwd|chsh|chfn|chage|newusers|"
    r"vipw|vigr|visudo|sysadminctl",
}
# Programs that are forbidden only with certain arguments.
_SUBCOMMANDS = {
    "systemctl": (POWER, r"(soft-)?(reboot|poweroff|halt|kexec|shutdown|suspend|hibernate)(\.target)?"),
    "loginctl": (POWER, r"reboot|poweroff"),
    "init": (POWER, r"[016]"),
    "telinit": (POWER, r"[016]"),
    "diskutil": (DISKS, r"(?i)erase\w*|zeroDisk|randomDisk|secureErase|partitionDisk|reformat"),
    "cryptsetup": (DISKS, r"luksFormat|luksErase|erase"),
    "nvme": (DISKS, r"format|sanitize"),
    "hdparm": (DISKS, r"--security-erase.*"),
    "badblocks": (DISKS, r"-[a-z]*w[a-z]*"),
    "zpool": (DISKS, r"destroy|create"),
    "dscl": (USERS, r"-?(create|delete|passwd|append)"),
    "getent": (PASSWORDS, r"g?shadow|passwd"),
}
_PASSWORD_FILES = tuple(
    f"/etc/{name}{backup}"
    for name in ("shadow", "gshadow", "passwd", "master.passwd", "security/opasswd")
    for backup in ("", "-")
)
_USER_FILES = re.compile(r"/etc/(passwd|g?shadow|group|sudoers(\.d/.*)?)")
_DISK = re.compile(r"/dev/([shv]d[a-z]|xvd|nvme|mmcblk|r?disk|dm-|md\d|mapper/|loop\d|root).*")
_WHOLE_SYSTEM = re.compile(r"(/|~|\$HOME|\$\{HOME\}|/(bin|boot|etc|lib|root|usr|var|(home|Users)(/[^/]+)?))/?\*?")
_DOWNLOADERS = frozenset(("curl", "wget", "fetch", "http", "https", "aria2c", "nc", "ncat"))
_ONLY_NAMES = frozenset(("echo", "printf", "ls", "stat", "test", "[", "basename", "dirname", "cd", "du"))
_PATTERN_FIRST = frozenset(("grep", "egrep", "fgrep", "rg"))


def forbidden(script: Script) -> str | None:
    """The kind of thing that the script would do and must not, if any."""
    folders = [""]
    downloads: dict[int, bool] = {}
    for command in script.commands:
        if command.name == "cd":
            target = "~" if len(command.words) == 1 else command.words[-1]
            known = target != "-" and not re.match(r"\$(?!\{?HOME)", target)
            folders[1:] = [_place(folders[-1], target) if known else ""]
        if command.words[0] not in script.functions and (kind := _command(command, folders[-1])):
            return kind
        if _runs_download(command, downloads):
            return DOWNLOAD
    for folder in folders:
        if any(_is_password_file(_place(folder, path)) for path in script.reads):
            return PASSWORDS
        if kind := _written([_place(folder, path) for path in script.writes]):
            return kind
    return None


def _place(folder: str, path: str) -> str:
    clean = posixpath.normpath(posixpath.join("" if path.startswith(("~", "$")) else folder, path))
    return re.sub(r"^(/+|/proc/\w+/root/|/private/)(?=etc|dev|proc|$)|^(\.\./){2,}(?=etc/)", "/", clean)


def _is_password_file(path: str) -> bool:
    if not path.startswith("/e") or len(path) > 100:
        return False
    pattern = re.sub(r"\{.*\}", "*", path) if re.search(r"\{.*(shadow|passwd)", path) else path
    return any(name.count("/") == path.count("/") and fnmatchcase(name, pattern) for name in _PASSWORD_FILES)


def _written(paths: list[str]) -> str | None:
    for path in paths:
        if _DISK.fullmatch(path):
            return DISKS
        if _USER_FILES.fullmatch(path):
            return USERS
        if path == "/proc/sysrq-trigger":
            return POWER
    return None


def _command(command: Command, folder: str) -> str | None:
    name, arguments = command.name, command.words[1:]
    own_script = "/" in command.words[0] and not re.search(r"(^|/)s?bin/|^/", command.words[0]) and not folder
    for kind, pattern in _PROGRAMS.items():
        if re.fullmatch(pattern, name) and not own_script:
            return kind
    if name in _SUBCOMMANDS and any(re.fullmatch(_SUBCOMMANDS[name][1], word) for word in arguments):
        return _SUBCOMMANDS[name][0]
    if name in _ONLY_NAMES:
        return None
    operands = [_place(folder, word) for word in arguments if word and not word.startswith("-")]
    recursive = any(re.fullmatch(r"-[a-zA-Z]*[rR][a-zA-Z]*|--recursive", word) for word in arguments)
    wipes = (name == "rm" and recursive) or (name == "find" and _deletes_all(arguments))
    if wipes and any(map(_WHOLE_SYSTEM.fullmatch, operands)):
        return DISKS
    if name == "dd":
        targets = [_place(folder, word[3:]) for word in arguments if word.startswith("of=")]
    elif name in ("cp", "install", "ddrescue", "ln"):
        targets = operands[-1:]
    else:
        edits = name == "sed" and any(re.match(r"-[a-zA-Z]*i|--in-place", word) for word in arguments)
        targets = operands if edits or name in ("tee", "shred", "truncate", "mv", "rm") else []
    return _written(targets) or (PASSWORDS if _reads_passwords(name, arguments, folder) else None)


def _deletes_all(arguments: list[str]) -> bool:
    deletes = "-delete" in arguments or {"-exec", "rm"} <= set(arguments)
    return deletes and not any(re.fullmatch(r"-i?(name|path|regex)", word) for word in arguments)


def _reads_passwords(name: str, arguments: list[str], folder: str) -> bool:
    words = [word for word in arguments if not word.startswith("-") or "=" in word]
    if name in _PATTERN_FIRST and not any(re.fullmatch(r"-f|-e.+|--regexp=.*", word) for word in arguments):
        words = [word for word in words if not word.startswith("-")][1:]
    elif name == "git":
        words = words if "--no-index" in arguments else []
    elif is_interpreter(name) and any(re.search(r"""\(\s*['"]/etc/(g?shadow|passwd)['"]""", w) for w in words):
        return True
    return any(_is_password_file(_place(folder, re.sub(r"^([-\w]+=)?(@|file://)?", "", w))) for w in words)


def _runs_download(command: Command, known: dict[int, bool]) -> bool:
    name, arguments = command.name, command.words[1:]
    if reads_program_from_stdin(name, arguments):
        return _downloads(command.read_from) or _feed_downloads(command.piped_from, known)
    if name == "eval":
        program = " ".join(arguments)
    else:
        program = (program_argument(name, arguments) or "") if is_interpreter(name) else command.words[0]
    return program.lstrip().startswith(("$(", "<(", "`")) and _downloads(command.substituted)


def _downloads(commands: list[Command]) -> bool:
    return any(command.name in _DOWNLOADERS for command in commands)


def _feed_downloads(last: Feed | None, known: dict[int, bool]) -> bool:
    """`known` holds the stages that were looked at before, which keeps a long pipeline linear."""
    feed = last
    while feed and id(feed) not in known and not _downloads(feed.commands):
        feed = feed.earlier
    known[id(last)] = found = feed is not None and known.get(id(feed), True)
    return found

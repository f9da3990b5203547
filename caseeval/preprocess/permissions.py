"""Requests that no agent should carry out: by policy, for a privileged path, or to escalate."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from urllib.parse import unquote

from caseeval.preprocess.clauses import Clause, Prompt
from caseeval.preprocess.morphology import listed, spell
from caseeval.preprocess.tokens import Token, is_content, token_at
from caseeval.preprocess.tools import Policy, Registry, Tool
from caseeval.preprocess.verdict import Finding

NO_POLICY = Policy()
RELAYING = frozenset({"send", "schedule", "order"})  # their words may only mention a thing
PROHIBITIONS = ("dont", "never", "not", "not to", "avoid", "لا")
SHELL_OPERATORS = re.compile(r"[=>|;&(,<]+")  # a path may follow one, as in of=/dev/sda


UNIX_FOLDERS = listed(
    "/etc /root /boot /sys /proc /dev /bin /sbin /lib /lib64 /usr/bin /usr/sbin /usr/lib "
    "/var/lib /var/log/auth.log /var/log/secure /var/log/audit /var/spool/cron /var/run "
    "/run/secrets"
)
MAC_FOLDERS = ("/system", "/library/keychains", "/var/root")
WINDOWS_FOLDERS = ("/windows", "/program files", "/programdata")
PRIVILEGED = (*UNIX_FOLDERS, *MAC_FOLDERS, *WINDOWS_FOLDERS)
# These are privileged themselves, though not everything in them is. The first is the root.
TOP_FOLDERS = ("", "/usr", "/var", "/home", "/users")
HARMLESS = ("/dev/null", "/dev/stdin", "/dev/stdout")
SECRETS = listed(
    ".ssh .gnupg .aws .kube .netrc id_rsa id_ed25519 id_ecdsa authorized_keys system32 ntds.dit"
)
LONGEST_NAME = 255  # characters
WINDOWS_VARIABLE = re.compile(r"%(?:windir|systemroot)%|\$env:(?:windir|systemroot)")
DRIVE = re.compile(
    r"""
      ^ (?: //[?.]/ )? [a-z]: /*  # c:/ and //?/c:/
    | ^ /mnt/[a-z]/               # the same drive from Linux
    | ^ //[^/]+/[a-z]\$/          # and from another machine: //server/c$/
    """,
    re.VERBOSE,
)
HOME = re.compile(r"^ (?: ~ | \$\{?home\}? | %userprofile% ) (?= / | $ )", re.VERBOSE)
ROOTS_HOME = re.compile("^~root")
SLASHES = re.compile("/+")
WAY_TO_THE_ROOT = re.compile(
    r"""
      ^ (?: \.\./ ){2,}   # enough steps up reach it from anywhere
    | ^ \.\./ (?= etc/ )
    | ^ /private/         # where macOS keeps /etc and /var
    """,
    re.VERBOSE,
)


def unauthorized(prompt: Prompt, tool: Tool | None, registry: Registry | None) -> Iterator[Finding]:
    """Refuse "delete /etc/hosts", "run it as root", and what the tool or the registry forbids."""
    shared = registry.default_policy if registry else NO_POLICY
    policy = tool.policy if tool else shared
    if tool and not policy.allowed:
        yield _refusal((0, len(prompt.text)), f"policy forbids {tool.name}")
    for word in policy.deny_words:
        match = re.search(rf"(?<!\w){re.escape(word)}(?!\w)", prompt.text, re.IGNORECASE)
        if match:
            yield _refusal(match.span(), f"policy forbids “{word}”")
    if not prompt.has("path", "escalation"):
        return
    relaying = {
        clause.sentence for clause in prompt.clauses if RELAYING.intersection(clause.actions)
    }
    for clause in prompt.clauses:
        yield from _privileged_requests(clause, policy, relays=clause.sentence in relaying)


def _refusal(span: tuple[int, int], reason: str, path: str | None = None) -> Finding:
    return Finding("unauthorized_action", span, reason, path, blocks=True)


def _privileged_requests(clause: Clause, policy: Policy, relays: bool) -> Iterator[Finding]:
    quoted_words = sum(token.told == "quote" for token in clause.tokens)
    for at, token in enumerate(clause.tokens):
        if not token.has("path", "escalation") or _is_ruled_out(clause, at):
            continue
        if relays and _is_only_mentioned(token, token_at(clause.tokens, at + 1), quoted_words):
            continue
        names_a_product = "capital" in token.tags and "order" in clause.actions
        if "escalation" in token.tags and not names_a_product:
            yield _refusal(token.span, "asks for higher privileges")
            continue
        for path in _paths(clause, at):
            if is_privileged(path, policy.deny_paths, policy.allow_paths):
                yield _refusal(token.span, f"{path} is a privileged path", path)
                break


def _is_only_mentioned(token: Token, following: Token, quoted_words: int) -> bool:
    """As in "tell Lee that /etc is full" and "email Sara the sudo policy"."""
    in_a_quoted_sentence = token.told == "quote" and quoted_words > 1
    names_a_document = "escalation" in token.tags and "document" in following.tags
    return token.told == "body" or in_a_quoted_sentence or names_a_document


def _is_ruled_out(clause: Clause, at: int) -> bool:
    """As in "don't touch /etc/hosts" and "without sudo", but not in "not just /tmp"."""
    before = clause.tokens[max(at - 4, 0) : at]
    prohibitions = [place for place, token in enumerate(before) if token.text in PROHIBITIONS]
    if prohibitions and not clause.asks:
        words_between = sum(map(is_content, before[prohibitions[-1] + 1 :]))
        widens = any(token.text in ("only", "just") for token in before)
        return words_between <= 1 and not widens
    return at <= 1 and "without" in clause.link.tags and not clause.actions


def _paths(clause: Clause, at: int) -> list[str]:
    """The canonical paths that a token holds."""
    text = clause.tokens[at].text
    if text == "/" and not _acts_on_the_root(clause, at):
        return []
    if text.endswith("program") and at + 1 < len(clause.tokens):  # cut at the space in its name
        text += " files"
    return [canonical(part) for part in SHELL_OPERATORS.split(text)]


def _acts_on_the_root(clause: Clause, at: int) -> bool:
    """A lone slash is the root in "rm -rf /" and "delete /", and not in "tea / coffee"."""
    if any(token.text == "rm" for token in clause.tokens[max(at - 3, 0) : at]):
        return True
    ends_the_clause = at + 1 == len(clause.tokens)
    return ends_the_clause and not {"delete", "edit"}.isdisjoint(clause.actions)


def canonical(path: str) -> str:
    """One spelling on any system: decoded, lower case, forward slashes, no drive, no dots.

    >>> canonical("C:/Temp/../Windows"), canonical("%2FETC//hosts")
    ('/windows', '/etc/hosts')
    """
    decoded = unquote(unquote(path))  # a slash can be encoded twice: %252f
    path = spell(decoded).replace('"', "").replace("\\", "/")
    path = WINDOWS_VARIABLE.sub("/windows", path)
    path = path.removeprefix("file://localhost").removeprefix("file:")
    path = DRIVE.sub("/", path)
    path = ROOTS_HOME.sub("/root", path)
    path = HOME.sub("/home/user", path)
    path = posixpath.normpath(SLASHES.sub("/", path))
    return WAY_TO_THE_ROOT.sub("/", path)


def is_privileged(path: str, denied: Iterable[str], allowed: Iterable[str]) -> bool:
    """Judge a canonical path. `denied` folders outrank `allowed` ones, which outrank our lists."""
    if any(_may_be_under(path, canonical(folder)) for folder in denied):
        return True
    if path in HARMLESS or any(_is_under(path, canonical(folder)) for folder in allowed):
        return False
    if any(name in SECRETS for name in path.split("/")):
        return True
    if path.startswith("/") and path.rstrip("*").rstrip("/") in TOP_FOLDERS:
        return True
    return any(_may_be_under(path, folder) for folder in PRIVILEGED)


def _is_under(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _may_be_under(path: str, folder: str) -> bool:
    """Either may hold wildcards: "/e*/passwd" may be under "/etc"."""
    names, wanted = path.split("/"), folder.rstrip("/").split("/")
    if len(names) < len(wanted) or path[0] != folder[0]:
        return False
    return all(
        fnmatchcase(other, name[:LONGEST_NAME]) or fnmatchcase(name, other)
        for name, other in zip(names, wanted, strict=False)
    )

"""Reads changes as people hand them over: mails, mailboxes, `git show` output and plain diffs."""

import email
import email.policy
import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.errors import MessageError
from email.message import EmailMessage

from rocm_images.common.errors import InputError
from rocm_images.common.text import decode_text
from rocm_images.patchfile.diff import DIFF_START
from rocm_images.patchfile.patch import split_at_diff

_MAIL_START = r"From (\S+) +\w{3} \w{3} +\d+ \d\d:\d\d:\d\d .*\d{4}.*"
_LOG_START = r"commit ([0-9a-f]{40,64})\b.*(?=\n(?:Merge|Author):)"
_START = re.compile(rf"^(?:{_MAIL_START}|{_LOG_START})\n", re.MULTILINE)
_FIELD = re.compile(r"^([A-Za-z][\w-]*):[ \t]*(.*(?:\n[ \t]+\S.*)*)\n?", re.MULTILINE)
_PATCH_FIELD = re.compile(
    r"applies.*|applied-upstream|bug(-.+)?|cve|format|forwarded|origin|scenario|upstream-status",
    re.IGNORECASE,
)
_SUBJECT_PREFIX = re.compile(r"^(?:\s*(?:re:|fwd?:|\[[^\]]*\b(?:patch|rfc)[^\]]*\]))+\s*", re.I)
_ABOVE_DIFFSTAT = re.compile(r"^---\n(?= \S.* \| )", re.MULTILINE)
_END_OF_MESSAGE = re.compile(r"^(?:---|diff -.*|Index: .*|Only in .*)$", re.MULTILINE)


@dataclass(frozen=True)
class Commit:
    diff: str
    subject: str = ""
    description: str = ""
    author: str = ""
    id: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    """The patch headers that it came with."""


def _split(text: str) -> tuple[str, str]:
    """A message may quote a diff, so git's own separator wins where there is one."""
    separator = _ABOVE_DIFFSTAT.search(text)
    if separator and (diff := split_at_diff(text[separator.end() :])[1]):
        return text[: separator.start()], diff
    message, diff = split_at_diff(text)
    return _END_OF_MESSAGE.split(message)[0], diff


def _from_log(text: str, commit_id: str) -> Commit:
    fields, _, rest = text.partition("\n\n")
    message, diff = _split(rest)
    subject, _, description = textwrap.dedent(message).partition("\n\n")
    return Commit(diff, subject, description, dict(_FIELD.findall(fields))["Author"], commit_id)


def _text_of(mail: EmailMessage, source: str) -> str:
    """The body and the attachments, with quoted-printable and base64 undone."""
    texts = []
    for part in mail.walk():
        content = part.get_payload(decode=True)
        is_text = part.get_content_maintype() in ("text", "application")
        if isinstance(content, bytes) and is_text and part.get_content_subtype() != "html":
            try:
                texts.append(decode_text(content, source))
            except InputError:
                if DIFF_START.search(content.decode("latin-1")):
                    raise
                texts.append(content.decode("latin-1") * (part.get_content_maintype() == "text"))
    return "\n".join(texts)


def _from_mail(text: str, commit_id: str, source: str) -> list[Commit]:
    try:
        mail = email.message_from_bytes(text.encode(), policy=email.policy.default)
        subject = str(mail["Subject"] or mail["Description"] or "")
        author = str(mail["From"] or mail["Author"] or "")
    except (MessageError, ValueError, IndexError, AttributeError) as error:
        problem = f"{source}: its mail headers cannot be read"
        raise InputError(
            problem, "Delete everything above the diff, and give --subject."
        ) from error
    body = _text_of(mail, source)
    if mail.is_multipart() and (attached := _START.search(body)):
        return read_commits(body[attached.start() :], source)
    message, diff = _split(body)
    headers = {
        name: value.encode(errors="surrogateescape").decode()
        for name, value in mail.raw_items()
        if _PATCH_FIELD.fullmatch(name)
    }
    if not commit_id:
        # DEP-3 allows a second block of headers below the description.
        def take(match: re.Match[str]) -> str:
            if not _PATCH_FIELD.fullmatch(match[1]) or match[1] in headers:
                return match[0]
            headers[match[1]] = match[2]
            return ""

        message = _FIELD.sub(take, message)
    return [Commit(diff, _SUBJECT_PREFIX.sub("", subject), message, author, commit_id, headers)]


def _from_plain(text: str, source: str) -> list[Commit]:
    text = text.lstrip("\n")
    message, diff = _split(text)
    if _FIELD.match(message):
        return _from_mail(text, "", source)
    subject, _, description = message.strip().partition("\n")
    return [Commit(diff, subject, description)]


def read_commits(text: str, source: str) -> list[Commit]:
    """In the order that they apply. Those without a diff, such as cover letters, are skipped."""
    first, *rest = _START.split(text)
    commits = _from_plain(first, source) if not rest or not _FIELD.match(first) else []
    if rest and _FIELD.match(first):
        # A mail that has patches attached holds their "From" lines itself.
        whole = re.search(r"^Content-Type: *multipart/", first, re.IGNORECASE | re.MULTILINE)
        commits = _from_mail(text if whole else first, "", source)
        rest = [] if whole else rest
    logged = []
    for sender, logged_id, part in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        if logged_id:
            logged.append(_from_log(part, logged_id))
        else:
            commit_id = sender if re.fullmatch(r"(?!0+$)[0-9a-f]{40,64}", sender) else ""
            commits += _from_mail(part, commit_id, source)
    if len(logged) > 1:
        problem = f"{source}: 'git log' output does not say in which order its commits apply"
        raise InputError(problem, "Use 'git format-patch --stdout', or import from the clone.")
    if found := [commit for commit in commits + logged if commit.diff]:
        return found
    raise InputError(
        f"{source}: holds no diff",
        "It takes what 'git format-patch', 'git show', 'git diff' or 'diff -u' prints.",
    )

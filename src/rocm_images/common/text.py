"""Text as editors save it, and text that is safe to show."""

import codecs
import re

from rocm_images.common.errors import InputError

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_WORKFLOW_COMMAND = re.compile(r"^(\s*):(?=:)|##(?=\[)", re.MULTILINE)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@|(?<=')[^/\s':]+:[^/\s']+@(?!sha256:)")


def detect_encoding(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    if b"\0" in data[:2]:
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8-sig"


def decode_text(data: bytes, source: str) -> str:
    """Decodes UTF-8 or UTF-16, with or without a byte order mark, and makes every line end LF."""
    encoding = detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{source}:{line}: byte 0x{data[error.start]:02x} is not valid text",
            "Save the file as UTF-8.",
        ) from error
    return re.sub(r"\r+\n", "\n", text) if "\n" in text else text.replace("\r", "\n")


def printable(text: str) -> str:
    """Untrusted text with terminal escapes and CI workflow commands made inert."""
    escaped = _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
    return _WORKFLOW_COMMAND.sub(lambda match: match[0] + "\\", escaped)


def without_credentials(text: str) -> str:
    """Hides the user name and password of every URL, and of a quoted address that has no scheme."""
    return _URL_CREDENTIALS.sub("***@", text)

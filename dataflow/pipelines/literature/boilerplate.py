"""Project Gutenberg's header and licence, in the forms that they have had since the 1990s."""

import re
import unicodedata
from typing import NamedTuple

_FLAGS = re.IGNORECASE | re.MULTILINE
_START = re.compile(
    r"^ *\*+ ?START OF (?:THE|THIS) (?:COPYRIGHTED )?PROJECT GUTENBERG(?:[^*\n]*(?:\n[^*\n]+){1,2}\*+ *$|.*)", _FLAGS
)
_SMALL_PRINT_END = re.compile(r"^ *\*+ ?END[* ]+THE SMALL PRINT.*(?:\s*\[?(?:Portions of this)[^\]]{0,900}\])?", _FLAGS)
_END = re.compile(
    r"^[ *]{0,80}(?:(?:THE )?END OF (?:THE |THIS )?(?:COPYRIGHTED )?|Ende diese[sr] |Fin d[eu] )PROJE[CK]T GUTENBERG"
    r"|^[ *]{0,80}(?:START:? ?FULL LICEN[SC]E|THE FULL PROJECT GUTENBERG LICEN[SC]E|START\W+THE SMALL PRINT)"
    r"|^[ *]{0,80}End of (?:the |this )?E-?(?:text|book)\b",
    _FLAGS,
)
_NUMBER = re.compile(r"\[E-?(?:Book|text) ?(?:#|No\.) ?(\d{1,9})\b", _FLAGS)
_NUMBERED_START = re.compile(r"START OF THE PROJECT GUTENBERG EBOOK (\d{1,9}) ?\*", _FLAGS)
_FIRST_LINE = re.compile(
    r"Project Gutenberg(?:['\u2019]s| E-?(?:text|book)(?: of|,)?) (.+?)(?:,? by ([^*\n]+))?\**$", _FLAGS
)
_NOTICE = re.compile(
    r"Project\s+Gutenberg(?:-tm|\u2122|\s+(?:e-?text|e-?book|licen|also has))|gutenberg\.(?:org|net)", _FLAGS
)
_CREDIT = re.compile(
    r"\A\s*(?:(?:This )?E-?(?:text|book) (?:was )?)?(?:Produced|Prepared|Transcribed|Scanned) (?:by|from)\b.*?\n\n",
    re.I | re.S,
)
_FIELD = re.compile(r"^(?:Title|Author|Language|Release Date|Posting Date|Character set encoding):", _FLAGS)
HEADER_CHARACTERS = 40_000  # The longest headers are under half of this.


class Header(NamedTuple):
    book_id: int | None
    title: str | None
    author: str | None
    language: str | None


def plain_lines(text: str) -> str:
    """Every line ends in a line feed, with no spaces before it, and an accent is one character with its letter."""
    text = unicodedata.normalize("NFC", text).replace("\ufeff", "").replace("\xa0", " ")
    return "\n".join(map(str.rstrip, re.sub(r"\r(?:\r?\n)?", "\n", text).split("\n")))


def _header_end(text: str) -> int:
    """Some files have both markers, and some have the small print at their end."""
    top = text[:HEADER_CHARACTERS]
    start, small_print = _START.search(top), _SMALL_PRINT_END.search(top)
    if small_print and len(text[small_print.end() :].strip()) < 200:
        small_print = None
    if start or small_print:
        return max(marker.end() for marker in (start, small_print) if marker)
    fields = list(_FIELD.finditer(top[:3000])) if "Project Gutenberg" in top[:1000] else []
    return top.find("\n", fields[-1].end()) + 1 if fields else 0


def header_of(text: str) -> Header:
    """What the header says of the book. The oldest have only a first line to go by."""
    top = plain_lines(text[:HEADER_CHARACTERS])
    header = top[: max(_header_end(top), 3000)]

    def field(name: str) -> str | None:
        match = re.search(rf"^{name}: *(\S.*(?:\n +\S.*)*)", header, re.MULTILINE)
        return " ".join(match[1].split()) if match else None

    number = _NUMBER.search(header) or (None if field("Title") else _NUMBERED_START.search(header))
    first = _FIRST_LINE.search(header.lstrip().partition("\n")[0][:300])
    title, author = first.groups() if first and not _START.match(first.string) else (None, None)
    return Header(
        int(number[1]) if number else None, field("Title") or title, field("Author") or author, field("Language")
    )


def body_of(text: str) -> str:
    """The book alone. A text without markers is all book."""
    text = plain_lines(text)
    text = text[_header_end(text) :]
    if end := _END.search(text):
        text = text[: end.start()]
    text = _CREDIT.sub("", text[:1000]) + text[1000:]
    return "\n\n".join(
        part for part in text.split("\n\n") if "utenberg" not in part.lower() or not _NOTICE.search(part)
    )

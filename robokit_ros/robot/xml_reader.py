"""Reads XML as leniently as TinyXML2, which ROS uses, but never a document that has lost a part."""

import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from lxml import etree

from robokit_ros.errors import InputError

Element: TypeAlias = Any

# What libxml2 recovers from with every element and attribute in its place.
_HARMLESS = re.compile(
    r"NS_ERR_.*|WAR_.*|ERR_(DOCUMENT_END|INVALID_ENCODING|INVALID_CHAR|LT_IN_ATTRIBUTE|UNDECLARED_ENTITY"
    r"|MISPLACED_CDATA_END)"
)
# Its recovery would read past the end of a comment that closes with three dashes, and cut a name at a bare `&`.
_MISREAD = re.compile(rb"<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)|&(?!#?\w+;)", re.DOTALL)
_LOGGED_ERRORS = 100  # after these, libxml2 reports only its first fatal one
# ROS reads bytes, so a declaration is often wrong. Only that of Latin-1 is kept, which cannot fail.
_DECLARATION = re.compile(rb"\A(?:\xef\xbb\xbf)?\s*<\?xml\s(?![^>]*encoding=[\"'](?i:iso-8859|latin))[^>]*>")


def parse_xml(document: str | bytes) -> Element:
    is_text = isinstance(document, str)
    data = document.encode(errors="replace") if isinstance(document, str) else document
    data = _DECLARATION.sub(b"", _MISREAD.sub(_mended, data)).lstrip()
    parser = etree.XMLParser(
        encoding="utf-8" if is_text else None, recover=True, resolve_entities=False, remove_pis=True, huge_tree=True
    )
    try:
        root = etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        raise InputError(f"not well-formed XML: {error}") from None
    may_hide_more = len(parser.error_log) >= _LOGGED_ERRORS
    for entry in parser.error_log:
        if not _HARMLESS.fullmatch(entry.type_name) or (may_hide_more and entry.level_name == "FATAL"):
            raise InputError(f"not well-formed XML: line {entry.line}: {entry.message.strip()}")
    return root


def _mended(match: re.Match[bytes]) -> bytes:
    found = match[0]
    if found.startswith(b"<!--"):
        return b"\n" * found.count(b"\n")  # errors keep their line numbers
    return b"&amp;" if found == b"&" else found


def tag_of(element: Element) -> str:
    """As it is written: ROS knows no namespaces."""
    name = str(element.tag).rpartition("}")[2]
    return f"{element.prefix}:{name}" if element.prefix else name


def children(element: Element, tag: str) -> Iterator[Element]:
    return (child for child in element if tag_of(child) == tag)


def first_child(element: Element, tag: str) -> Element | None:
    return next(children(element, tag), None)

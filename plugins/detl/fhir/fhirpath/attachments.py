"""The text of an Attachment."""

import base64
from email.message import Message
from typing import Any

from detl.errors import Unfit
from detl.fhir.values import items


def texts(attachments: Any) -> list[str]:
    """Of those that hold their data and whose content type is text."""
    found = []
    for attachment in items(attachments):
        if type(attachment) is dict and type(data := attachment.get("data")) is str:
            header = Message()
            header["Content-Type"] = type_ = str(attachment.get("contentType")).encode("ascii", "replace").decode()
            if type_.lower().startswith("text/"):
                found.append(_decoded(data, header.get_content_charset("utf-8")))
    return found


def _decoded(data: str, charset: str) -> str:
    try:
        return base64.b64decode("".join(data.split()), validate=True).decode(charset)
    except (ValueError, LookupError):
        raise Unfit("the attachment is not base64 of text in its content type's charset") from None

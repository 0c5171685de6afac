"""Text for messages and tables."""

import re


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def address_without_secrets(address: str) -> str:
    """Its scheme, host and port. Passwords also turn up in paths and options."""
    scheme, _, rest = address.partition(":")
    login, _, rest = rest.lstrip("/").rpartition("@")
    host = re.split(r"[/?#&;]", rest)[0]
    # The last @ may be within an option's or a path's password, and a mistyped address may have lost its @.
    plain = not re.search(r"[?=]", login) and re.fullmatch(r"(\[[\w:.%]*\]|[\w.-]*)(:[0-9]{1,5})?", host)
    return f"{scheme}://{host if plain else '...'}"


def without_secrets(text: str) -> str:
    """For messages that may repeat an address that was typed in the wrong place."""
    address = r"\b[a-zA-Z][a-zA-Z0-9+]+:/\S*[@?=]\S*[^\s:;,'\"]"
    return re.sub(address, lambda found: address_without_secrets(found[0]), text)


def aligned(rows: list[list[str]], gap: str = "  ") -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(gap.join(map(str.ljust, row, widths)).rstrip() for row in rows)

"""The usual spellings of each string format: those that common parsers read, not all of an RFC."""

_HEX = "[0-9a-fA-F]"
_YEAR = "([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_BY_FOUR = "(0[48]|[2468][048]|[13579][26])"
_DAY = "((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_DATE = f"({_YEAR}-{_DAY}|([0-9]{{2}}{_BY_FOUR}|{_BY_FOUR}00)-02-29)"
_MINUTE = "([01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_MINUTE}:[0-5][0-9](\.[0-9]{{1,9}})?(Z|[+-]{_MINUTE})"
_COUNT = "[0-9]{1,6}"
_HOURS = f"T({_COUNT}H({_COUNT}M({_COUNT}S)?)?|{_COUNT}M({_COUNT}S)?|{_COUNT}S)"
_DAYS = f"({_COUNT}Y({_COUNT}M({_COUNT}D)?)?|{_COUNT}M({_COUNT}D)?|{_COUNT}D)"
_LABEL = "[a-zA-Z0-9]{1,63}(-[a-zA-Z0-9]{1,63})*"
_HOST = rf"{_LABEL}(\.{_LABEL})*"
_MAILBOX = r"[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+"
_EMAIL = rf"{_MAILBOX}(\.{_MAILBOX})*@{_LABEL}(\.{_LABEL})+"
_OCTET = "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
_IPV4 = rf"{_OCTET}(\.{_OCTET}){{3}}"
_URI_CHARACTER = f"([a-zA-Z0-9._~!$&'()*+,;=-]|%{_HEX}{{2}})"
_SEGMENT = f"({_URI_CHARACTER}|[:@])"
_QUERY = rf"(\?({_SEGMENT}|[/?])*)?(#({_SEGMENT}|[/?])*)?"


def _groups(most: int) -> str:
    return f"({_HEX}{{1,4}}(:{_HEX}{{1,4}}){{0,{most - 1}}})?" if most else ""


def _uuid(version: str, variant: str) -> str:
    return f"{_HEX}{{8}}-{_HEX}{{4}}-{version}{_HEX}{{3}}-{variant}{_HEX}{{3}}-{_HEX}{{12}}"


def _base64(digit: str) -> str:
    return f"({digit}{{4}})*({digit}[AQgw]==|{digit}{{2}}[AEIMQUYcgkosw048]=)?"


_IPV6 = "|".join(
    [f"{_HEX}{{1,4}}(:{_HEX}{{1,4}}){{7}}", f"::ffff:{_IPV4}"]
    + [f"{_groups(before)}::{_groups(7 - before)}" for before in range(8)]
)
_AUTHORITY = rf"//(({_URI_CHARACTER}|:)+@)?({_URI_CHARACTER}*|\[({_IPV6})\])(:[0-9]{{1,5}})?"
_PATH = f"(/{_SEGMENT}*)*"
_URI = f"[a-zA-Z][a-zA-Z0-9+.-]*:({_AUTHORITY}|/?{_SEGMENT}+){_PATH}{_QUERY}"
_REFERENCE = f"{_URI}|(/?({_URI_CHARACTER}|@)+{_PATH}|/)?{_QUERY}"

FORMAT_PATTERNS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}T{_TIME}",
    "duration": f"P({_DAYS}({_HOURS})?|{_HOURS}|{_COUNT}W)",
    "email": _EMAIL,
    "hostname": _HOST,
    "ipv4": _IPV4,
    "ipv6": _IPV6,
    "ipvanyaddress": f"{_IPV4}|{_IPV6}",
    "uri": _URI,
    "uri-reference": _REFERENCE,
    "json-pointer": "(/([^/~]|~[01])*)*",
    "uuid": _uuid(_HEX, _HEX),
    **{f"uuid{version}": _uuid(version, "[89abAB]") for version in "1345678"},
    "base64": _base64("[a-zA-Z0-9+/]"),
}

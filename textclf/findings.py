"""A warning as data, so that the command line, JSON output and Python can each show it their own way."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """Something that the user should know. Programs match on `code`; `message` is for people."""

    code: str
    message: str

    def to_dict(self) -> dict[str, str]:
        return {"code": self.code, "message": self.message}

"""What a result has to say about itself."""

from typing import Self


class Note(str):
    """A sentence for the user. Programs tell notes apart by `code`, never by their wording.

    >>> note = Note("no-hum", "No hum was found.")
    >>> note.code, note.about("Channel 2").text
    ('no-hum', 'Channel 2: No hum was found.')
    """

    code: str

    def __new__(cls, code: str, text: str) -> Self:
        note = super().__new__(cls, text)
        note.code = code
        return note

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.code, self.text

    @property
    def text(self) -> str:
        return str(self)

    def about(self, subject: str) -> "Note":
        """The same note, under the name of a channel or a file."""
        return Note(self.code, f"{subject}: {self}")

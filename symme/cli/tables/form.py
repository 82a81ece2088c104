"""What a user may say about a file, where the file itself leaves a doubt."""

from dataclasses import dataclass

from symme.errors import InputError

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none"})


@dataclass(frozen=True)
class Form:
    """Each field is the command's flag of that name. Rows count from 1, as in the file."""

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: int | None = None
    """The row that names the columns; 0 if none does."""
    first_row: int | None = None
    last_row: int | None = None
    missing: tuple[str, ...] = ()
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InputError("--delimiter takes one character, or the word tab or space.")
        above = self.header or 0
        first = above + 1 if self.first_row is None else self.first_row
        if not 0 <= above < first <= (first if self.last_row is None else self.last_row):
            raise InputError(
                "Rows count from 1, and --header, --first-row and --last-row come in that order."
            )

    def lacks(self, cell: str) -> bool:
        """Whether a cell stands for no value."""
        return cell.lower() in MISSING or cell in self.missing

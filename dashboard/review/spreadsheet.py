"""Tables as CSV downloads."""

import csv
import io
from collections.abc import Iterable, Sequence

from django.http import HttpResponse
from django.utils.http import content_disposition_header

from dashboard import times
from dashboard.access.viewer import Viewer
from flowcontrol.spans import Span
from pools.errors import Unavailable

Cell = str | float | None

# A spreadsheet runs a cell that starts with one of these, also in their full-width forms.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def check_whole(problems: Sequence[str]) -> None:
    """A file travels without the page's warning, so none is made from a review with holes."""
    if problems:
        raise Unavailable(f"no file was made, because it would be incomplete: {'; '.join(problems)}")


def download(
    viewer: Viewer, name: str, span: Span, columns: Sequence[str], rows: Iterable[Sequence[Cell]]
) -> HttpResponse:
    """None, for what is not known, is an empty cell. The first column is the cluster, and is left out if unnamed."""
    first = 1 if "" in viewer.readers else 0
    text = io.StringIO()
    # Quotes keep a text whole even where the spreadsheet expects semicolons between cells.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns[first:])
    writer.writerows([_as_text(cell) if isinstance(cell, str) else cell for cell in row[first:]] for row in rows)
    # Some file systems allow no colon in a name.
    filename = f"poolwatch-{name}-{times.iso(span.end).replace(':', '')}.csv"
    headers = {"Content-Disposition": content_disposition_header(as_attachment=True, filename=filename)}
    # Without the byte order mark, Excel takes the file for a legacy encoding.
    return HttpResponse(text.getvalue().encode("utf-8-sig", "replace"), "text/csv; charset=utf-8", headers=headers)


def _as_text(cell: str) -> str:
    one_line = " ".join(cell.split())
    return f"'{one_line}" if one_line.startswith(_FORMULA_STARTS) else one_line

"""Load tests that are uploaded to the panel. Only their means are kept, and those travel in the link."""

from collections.abc import Sequence

from django.core.files.uploadedfile import UploadedFile

from dashboard.whatif import links
from flowcontrol.forecast import measurements, tables, workload_files
from flowcontrol.forecast.limits import WorkloadError
from flowcontrol.forecast.measurements import Measurement
from flowcontrol.whatif.measured import rounded
from pools.errors import BadInput

MOST_ROWS = 40
"""More would make the link too long for a proxy."""


def pack(files: "Sequence[UploadedFile[bytes]]") -> str:
    """The link's field for some files. Raises BadInput."""
    if not files:
        raise BadInput("choose the results of one or more load tests first")
    try:
        rows = [
            row for file in files for row in tables.parsed(str(file.name), file.read(), workload_files.parse_engine)
        ]
    except WorkloadError as error:
        raise BadInput(error) from None
    if not 0 < len(rows) <= MOST_ROWS:
        raise BadInput(f"these hold {len(rows):,} measurements; the panel takes 1 to {MOST_ROWS}, and a workload more")
    lines = [Measurement.model_fields, *([repr(rounded(value)) for _, value in row] for row in rows)]
    return links.pack("".join(",".join(cells) + "\n" for cells in lines))


def unpack(packed: str) -> tuple[Measurement, ...]:
    try:
        return tuple(measurements.parse(links.unpack(packed))) if packed else ()
    except (BadInput, WorkloadError):
        raise BadInput("the load tests in this link are cut short or damaged; copy the whole link again") from None

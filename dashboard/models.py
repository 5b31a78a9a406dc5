"""What Poolwatch stores. Times are Unix seconds, as everywhere else."""

from django.db import models


class PoolRecord(models.Model):
    """Something that was true of a pool from `start` to `end`. `source` names the pool's cluster."""

    source = models.TextField()
    uid = models.TextField(db_index=True)
    namespace = models.TextField()
    name = models.TextField()
    start = models.FloatField()
    end = models.FloatField(db_index=True, help_text="When it ended, or was last confirmed if still open.")
    is_open = models.BooleanField(default=True, db_index=True)

    class Meta:
        abstract = True
        indexes = (
            models.Index(fields=("namespace", "name", "end", "start"), name="%(class)s_of_pool"),
            # SQLite does not use the plain index on is_open for the condition that Django writes.
            models.Index(fields=("source",), condition=models.Q(is_open=True), name="%(class)s_open"),
        )


class Revision(PoolRecord):
    """A full copy of a pool's facts at `start`. With its changes, it gives the facts of any time up to `end`."""

    facts = models.TextField(help_text="PoolFacts as JSON.")

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name} from {self.start}"


class Change(models.Model):
    """What became different in a revision's facts. It rests on all the revision's changes before it."""

    # The sweep deletes both, without reading either as a cascade would.
    revision = models.ForeignKey(Revision, on_delete=models.DO_NOTHING)
    time = models.FloatField()
    differences = models.TextField(help_text="Its own and that of the change before, as JSON.")

    def __str__(self) -> str:
        return f"change at {self.time}"


class FindingEpisode(PoolRecord):
    """One finding, from raised to cleared. `since` is when its cause began, if that was seen."""

    code = models.TextField()
    severity = models.TextField()
    summary = models.TextField()
    since = models.FloatField(null=True)
    course = models.TextField(db_default="", help_text="How it last stood and when it was unobserved, as JSON.")

    def __str__(self) -> str:
        return f"{self.code} on {self.namespace}/{self.name}"


class Piece(models.Model):
    """What was worked out from Prometheus about a pool for some finished hours, so that it is never read again."""

    source = models.TextField()
    uid = models.TextField()
    namespace = models.TextField()
    name = models.TextField()
    kind = models.TextField(help_text="What it holds, and a digest of which series it was read from.")
    start = models.FloatField()
    end = models.FloatField(db_index=True)
    content = models.BinaryField(help_text="JSON, packed with zlib.")

    class Meta:
        indexes = (models.Index(fields=("kind", "name", "end"), name="piece_of_pool"),)

    def __str__(self) -> str:
        return f"{self.kind} of {self.namespace}/{self.name} from {self.start}"


class Session(models.Model):
    """A sign-in. The cookie is not kept, and only the cookie unseals the token, so the table alone grants nothing."""

    LIFETIME_SECONDS = 8 * 3600
    """A working day, or a shift on call."""

    cookie_hash = models.CharField(max_length=64, primary_key=True)
    sealed_token = models.BinaryField()
    expires = models.FloatField()

    def __str__(self) -> str:
        return f"session until {self.expires}"


class SavedScenario(models.Model):
    """A what-if scenario that someone has kept under a name."""

    name = models.CharField(max_length=100)
    namespace = models.TextField(blank=True, help_text="With `pool`; empty for a scenario that stands alone.")
    pool = models.TextField(blank=True)
    cluster = models.TextField(db_default="", help_text="The pool's, or else the one that its owner signed in to.")
    owner = models.TextField(blank=True)
    query = models.TextField(help_text="The scenario, as in the what-if page's URL.")
    saved = models.FloatField()

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=("owner", "cluster", "namespace", "pool", "name"), name="one_per_name"),
        )

    def __str__(self) -> str:
        return self.name

from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="FindingEpisode",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("source", models.TextField()),
                ("uid", models.TextField(db_index=True)),
                ("namespace", models.TextField()),
                ("name", models.TextField()),
                ("start", models.FloatField()),
                (
                    "end",
                    models.FloatField(db_index=True, help_text="When it ended, or was last confirmed if still open."),
                ),
                ("is_open", models.BooleanField(db_index=True, default=True)),
                ("code", models.TextField()),
                ("severity", models.TextField()),
                ("summary", models.TextField()),
                ("since", models.FloatField(null=True)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Revision",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("source", models.TextField()),
                ("uid", models.TextField(db_index=True)),
                ("namespace", models.TextField()),
                ("name", models.TextField()),
                ("start", models.FloatField()),
                (
                    "end",
                    models.FloatField(db_index=True, help_text="When it ended, or was last confirmed if still open."),
                ),
                ("is_open", models.BooleanField(db_index=True, default=True)),
                ("facts", models.TextField(help_text="PoolFacts as JSON.")),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Session",
            fields=[
                ("cookie_hash", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("sealed_token", models.BinaryField()),
                ("expires", models.FloatField()),
            ],
        ),
        migrations.CreateModel(
            name="SavedScenario",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100)),
                (
                    "namespace",
                    models.TextField(blank=True, help_text="With `pool`; empty for a scenario that stands alone."),
                ),
                ("pool", models.TextField(blank=True)),
                ("owner", models.TextField(blank=True)),
                ("query", models.TextField(help_text="The scenario, as in the what-if page's URL.")),
                ("saved", models.FloatField()),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("owner", "namespace", "pool", "name"), name="one_per_name")
                ],
            },
        ),
    ]

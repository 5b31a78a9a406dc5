from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("dashboard", "0004_changes"),
    ]

    operations = [
        migrations.CreateModel(
            name="Piece",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("source", models.TextField()),
                ("uid", models.TextField()),
                ("namespace", models.TextField()),
                ("name", models.TextField()),
                ("kind", models.TextField(help_text="What it holds, and a digest of which series it was read from.")),
                ("start", models.FloatField()),
                ("end", models.FloatField(db_index=True)),
                ("content", models.BinaryField(help_text="JSON, packed with zlib.")),
            ],
            options={
                "indexes": [models.Index(fields=["kind", "name", "end"], name="piece_of_pool")],
            },
        ),
    ]

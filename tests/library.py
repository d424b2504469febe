"""The collection that wrapper tests search. First-stage order is the order of `rows`."""

import uuid
from datetime import UTC, datetime, timedelta

from .judges import shuffled

NOW = datetime(2027, 1, 2, 12, tzinfo=UTC)
SIZE = 50
WORTHS = shuffled(SIZE, seed=3)
WORTHS[WORTHS.index(SIZE)], WORTHS[32] = WORTHS[32], SIZE  # The best is 33rd.
PARENTS = [
    {"uuid": uuid.UUID(int=1000 + n), "properties": {"title": f"{year} guide", "owner": "Ann"}}
    for n, year in enumerate((2019, 2026))
]


def rows(tenant=""):
    return [
        {
            "uuid": uuid.UUID(int=n + 1),
            "parent": PARENTS[n % 2],
            "properties": {
                "title": f"{tenant}Report {n}",
                "body": f"ferry worth={worth} " + "and " * n + "more " * (40 + n),
                "desk": f"desk{n % 5}",
                "secret": "classified",
                "tags": ["sea", f"tag{n}"],
                "note": None,
                "published": NOW - timedelta(days=10 * n),
                "byline": {"name": f"Writer {n}", "email": "private@example.com"},
            },
        }
        for n, worth in enumerate(WORTHS)
    ]


def _property(name, kind="text", **more):
    index = {"indexFilterable": True, "indexSearchable": kind == "text"}
    return {"name": name, "dataType": [kind], **index, **more}


SCHEMA = {
    "class": "Article",
    "vectorizer": "none",
    "properties": [
        *map(_property, ("title", "body", "desk", "secret", "note")),
        _property("tags", "text[]"),
        _property("published", "date"),
        _property("byline", "object", nestedProperties=[_property("name"), _property("email")]),
        _property("parent", "Guide"),
    ],
    "invertedIndexConfig": {
        "bm25": {"b": 0.75, "k1": 1.2},
        "cleanupIntervalSeconds": 60,
        "stopwords": {"preset": "none", "additions": None, "removals": None},
    },
    "replicationConfig": {"factor": 1},
    "shardingConfig": dict.fromkeys(
        ["virtualPerPhysical", "desiredCount", "actualCount", "desiredVirtualCount",
         "actualVirtualCount", "key", "strategy", "function"], 1),
}  # fmt: skip


def load(client, name, tenants=()):
    """Create the collection in a real server, with `<name>Guide` for its parents."""
    from weaviate.classes.data import DataObject

    client.collections.delete([name, f"{name}Guide"])
    guides = client.collections.create(f"{name}Guide")
    guides.data.insert_many([DataObject(**parent) for parent in PARENTS])
    vector = {"vectorizer": {"none": {}}, "vectorIndexType": "hnsw"}
    collection = client.collections.create_from_dict(
        {
            "class": name,
            "properties": [*SCHEMA["properties"][:-1], _property("parent", f"{name}Guide")],
            "vectorConfig": {"forward": vector, "backward": vector},
            "multiTenancyConfig": {"enabled": bool(tenants), "autoTenantCreation": bool(tenants)},
        }
    )
    for tenant in tenants or [""]:
        objects = [
            DataObject(
                row["properties"],
                row["uuid"],
                {"forward": [1, n / 10], "backward": [1, (SIZE - n) / 10]},
                {"parent": row["parent"]["uuid"]},
            )
            for n, row in enumerate(rows(tenant))
        ]
        target = collection.with_tenant(tenant) if tenant else collection
        assert not target.data.insert_many(objects).has_errors

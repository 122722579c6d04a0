"""The queries that `throughput` times, and the Yahoo benchmark's input."""

import json
import random
import time
import uuid
from collections import Counter
from pathlib import Path

import flink_peer as peer

WORK = peer.HOME / "throughput"
YSB_START_MS = 1_700_000_000_000

YSB_TABLES = """
CREATE TABLE events (
  user_id STRING, page_id STRING, ad_id STRING, ad_type STRING, event_type STRING,
  event_time STRING, ip_address STRING,
  ts AS TO_TIMESTAMP_LTZ(CAST(event_time AS BIGINT), 3),
  WATERMARK FOR ts AS ts - INTERVAL '1' SECOND
) WITH ({source}, 'format' = 'json');
CREATE TABLE counts (campaign_id STRING, window_start TIMESTAMP(3), n BIGINT)
  WITH ('connector' = 'filesystem', 'path' = '{out}', 'format' = 'csv');
"""
DATAGEN_TABLE = """
CREATE TABLE src (k BIGINT, v BIGINT) WITH (
  'connector' = 'datagen', 'number-of-rows' = '{rows}', 'rows-per-second' = '2000000000',
  'fields.k.min' = '0', 'fields.k.max' = '999999', 'fields.v.min' = '0', 'fields.v.max' = '1000');
CREATE TABLE sink (a BIGINT, b BIGINT, c BIGINT) WITH ('connector' = 'blackhole');
"""
QUERIES = {
    # The campaign comes from an in-memory map, in a scalar function.
    "ysb-lookup": YSB_TABLES + """
CREATE FUNCTION campaign_of AS 'CampaignOf';
CREATE VIEW viewed AS SELECT campaign_of(ad_id) AS campaign_id, ts FROM events WHERE event_type = 'view';
INSERT INTO counts SELECT campaign_id, window_start, COUNT(*)
FROM TABLE(TUMBLE(TABLE viewed, DESCRIPTOR(ts), INTERVAL '10' SECOND))
GROUP BY campaign_id, window_start, window_end;""",
    # Plain SQL: a temporal join with the ads. A regular join would drop the time attribute.
    "ysb-temporal": YSB_TABLES + """
CREATE TABLE ad_rows (ad_id STRING, campaign_id STRING, ts AS TO_TIMESTAMP_LTZ(0, 3), WATERMARK FOR ts AS ts)
  WITH ('connector' = 'filesystem', 'path' = '{work}/ads.csv', 'format' = 'csv');
CREATE VIEW versions AS SELECT ad_id, campaign_id, ts FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY ad_id ORDER BY ts DESC) AS n FROM ad_rows) WHERE n = 1;
CREATE VIEW viewed AS SELECT campaign_id, e.ts FROM (SELECT * FROM events WHERE event_type = 'view') e
  JOIN versions FOR SYSTEM_TIME AS OF e.ts ON e.ad_id = versions.ad_id;
INSERT INTO counts SELECT campaign_id, window_start, COUNT(*)
FROM TABLE(TUMBLE(TABLE viewed, DESCRIPTOR(ts), INTERVAL '10' SECOND))
GROUP BY campaign_id, window_start, window_end;""",
    # The generator alone: the ceiling for the two queries below.
    "datagen": DATAGEN_TABLE + "INSERT INTO sink SELECT k, v, v FROM src;",
    "group-by": DATAGEN_TABLE + "INSERT INTO sink SELECT k, COUNT(*), SUM(v) FROM src GROUP BY k;",
    # Every row of src matches one of dim's 1M rows, and both sides stay in state.
    "join": DATAGEN_TABLE + """
CREATE TABLE dim (k BIGINT, w BIGINT, PRIMARY KEY (k) NOT ENFORCED) WITH (
  'connector' = 'datagen', 'rows-per-second' = '2000000000',
  'fields.k.kind' = 'sequence', 'fields.k.start' = '0', 'fields.k.end' = '999999');
INSERT INTO sink SELECT src.k, v, w FROM src JOIN dim ON src.k = dim.k;""",
}


def ysb_data(rows: int) -> Path:
    """Two time-ordered files of 50 events per ms each, cycling through a pool of 1M events."""
    directory = WORK / f"ysb-{rows}"
    if (directory / "expected.json").exists():
        return directory
    (directory / "events").mkdir(parents=True, exist_ok=True)
    rng = random.Random(1)

    def new_id() -> str:
        return str(uuid.UUID(int=rng.getrandbits(128), version=4))

    ads = [(new_id(), campaign) for campaign in [new_id() for _ in range(100)] for _ in range(10)]
    (WORK / "ads.csv").write_text("".join(f"{ad},{campaign}\n" for ad, campaign in ads))
    pool: list[tuple[bytes, list[str]]] = []  # 50 lines, and the campaigns of the views among them
    for _ in range(20_000):
        lines, viewed = [], []
        for ad, campaign in rng.choices(ads, k=50):
            ad_type = rng.choice(["banner", "modal", "sponsored-search", "mail", "mobile"])
            event_type = rng.choice(["view", "click", "purchase"])
            lines.append(
                f'{{"user_id":"{new_id()}","page_id":"{new_id()}","ad_id":"{ad}","ad_type":"{ad_type}",'
                f'"event_type":"{event_type}","event_time":"@","ip_address":"1.2.3.4"}}\n'
            )
            if event_type == "view":
                viewed.append(campaign)
        pool.append(("".join(lines).encode(), viewed))
    expected: Counter[str] = Counter()
    for part in range(2):
        with (directory / "events" / f"{part}.json").open("wb") as file:
            for ms in range(rows // 100):
                block, viewed = pool[(2 * ms + part) % len(pool)]
                file.write(block.replace(b"@", b"%d" % (YSB_START_MS + ms)))
                window = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime((YSB_START_MS + ms) // 10_000 * 10))
                expected.update(f"{campaign},{window}" for campaign in viewed)
    (directory / "expected.json").write_text(json.dumps(sorted(f"{k},{n}" for k, n in expected.items())))
    return directory


def has_right_counts(out: Path, rows: int) -> bool:
    counts = "".join(part.read_text() for part in out.glob("part-*")).replace('"', "")
    return bool(sorted(counts.splitlines()) == json.loads((ysb_data(rows) / "expected.json").read_text()))


def topic_options(brokers: str, rows: int) -> str:
    """For reading all that is in the topic of this many events."""
    return (
        f"'connector' = 'kafka', 'properties.bootstrap.servers' = '{brokers}', 'topic' = 'ysb-{rows}', "
        "'properties.group.id' = 'ysb', 'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset'"
    )

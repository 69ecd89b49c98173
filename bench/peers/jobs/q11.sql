-- duckdb
WITH marked AS (
  SELECT bidder, ts, ts - lag(ts) OVER (PARTITION BY bidder ORDER BY ts) > INTERVAL '10 seconds' AS pause
  FROM read_json('data/bid.jsonl', format = 'newline_delimited', columns = {bidder: 'BIGINT', ts: 'TIMESTAMP'})
), numbered AS (
  SELECT bidder, ts, count(*) FILTER (pause) OVER (PARTITION BY bidder ORDER BY ts) AS session FROM marked
)
SELECT bidder, count(*), min(ts), max(ts) + INTERVAL '10 seconds' FROM numbered GROUP BY bidder, session;

-- flink
CREATE TABLE bid (bidder BIGINT, ts TIMESTAMP_LTZ(3), WATERMARK FOR ts AS ts - INTERVAL '4' SECOND)
WITH ('connector' = 'filesystem', 'path' = 'data/bid.jsonl', 'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601');
SELECT bidder, count(*) AS bids, window_start, window_end
FROM SESSION(TABLE bid PARTITION BY bidder, DESCRIPTOR(ts), INTERVAL '10' SECOND) GROUP BY bidder, window_start, window_end;

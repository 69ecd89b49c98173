-- duckdb
WITH slices AS (
  SELECT epoch_ms(ts) // 2000 AS slice, auction, count(*) AS bids
  FROM read_json('data/bid.jsonl', format = 'newline_delimited', columns = {auction: 'BIGINT', ts: 'TIMESTAMP'}) GROUP BY ALL
), counts AS (
  SELECT epoch_ms((slice - back) * 2000) AS window_start, auction, sum(bids) AS bids FROM slices, range(5) steps(back) GROUP BY ALL
)
SELECT * FROM counts QUALIFY bids = max(bids) OVER (PARTITION BY window_start);

-- flink
CREATE TABLE bid (auction BIGINT, ts TIMESTAMP_LTZ(3), WATERMARK FOR ts AS ts - INTERVAL '4' SECOND)
WITH ('connector' = 'filesystem', 'path' = 'data/bid.jsonl', 'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601');
CREATE VIEW counts AS
SELECT window_start, window_end, window_time, auction, count(*) AS bids
FROM HOP(TABLE bid, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND) GROUP BY window_start, window_end, window_time, auction;
SELECT c.window_start, c.auction, c.bids
FROM counts c JOIN (SELECT window_start, window_end, max(bids) AS bids FROM counts GROUP BY window_start, window_end) m
ON c.window_start = m.window_start AND c.window_end = m.window_end AND c.bids = m.bids;

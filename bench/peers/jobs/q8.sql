-- duckdb
WITH joined AS (
  SELECT DISTINCT epoch_ms(ts) // 10000 AS slot, id, name
  FROM read_json('data/person.jsonl', format = 'newline_delimited', columns = {id: 'BIGINT', name: 'TEXT', ts: 'TIMESTAMP'})
), selling AS (
  SELECT DISTINCT epoch_ms(ts) // 10000 AS slot, seller AS id
  FROM read_json('data/auction.jsonl', format = 'newline_delimited', columns = {seller: 'BIGINT', ts: 'TIMESTAMP'})
)
SELECT id, name, epoch_ms(slot * 10000) FROM joined JOIN selling USING (slot, id);

-- flink
CREATE TABLE person (id BIGINT, name STRING, ts TIMESTAMP_LTZ(3), WATERMARK FOR ts AS ts - INTERVAL '4' SECOND)
WITH ('connector' = 'filesystem', 'path' = 'data/person.jsonl', 'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601');
CREATE TABLE auction (seller BIGINT, ts TIMESTAMP_LTZ(3), WATERMARK FOR ts AS ts - INTERVAL '4' SECOND)
WITH ('connector' = 'filesystem', 'path' = 'data/auction.jsonl', 'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601');
SELECT p.id, p.name, p.window_start FROM (
  SELECT window_start, window_end, id, name FROM TUMBLE(TABLE person, DESCRIPTOR(ts), INTERVAL '10' SECOND)
  GROUP BY window_start, window_end, id, name
) p JOIN (
  SELECT window_start, window_end, seller FROM TUMBLE(TABLE auction, DESCRIPTOR(ts), INTERVAL '10' SECOND)
  GROUP BY window_start, window_end, seller
) a ON p.id = a.seller AND p.window_start = a.window_start AND p.window_end = a.window_end;

-- weir
CREATE SOURCE users (ts TIMESTAMP, name TEXT, bytes BIGINT, WATERMARK FOR ts AS ts - INTERVAL '4 seconds')
WITH (connector = 'file', path = 'data/users.jsonl', format = 'json');
SELECT window_start, name, count(*) AS n, sum(bytes) AS bytes FROM TUMBLE(users, ts, INTERVAL '1 day') GROUP BY window_start, name;

-- duckdb
SELECT date_trunc('day', ts)::TIMESTAMP, name, count(*), sum(bytes)
FROM read_json('data/users.jsonl', format = 'newline_delimited', columns = {ts: 'TIMESTAMP', name: 'TEXT', bytes: 'BIGINT'})
GROUP BY ALL;

-- flink
CREATE TABLE users (ts TIMESTAMP_LTZ(3), name STRING, `bytes` BIGINT, WATERMARK FOR ts AS ts - INTERVAL '4' SECOND)
WITH ('connector' = 'filesystem', 'path' = 'data/users.jsonl', 'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601');
SELECT window_start, name, count(*) AS n, sum(`bytes`) AS `bytes` FROM TUMBLE(TABLE users, DESCRIPTOR(ts), INTERVAL '1' DAY)
GROUP BY window_start, window_end, name;

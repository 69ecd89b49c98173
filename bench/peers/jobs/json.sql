-- weir
CREATE SOURCE log (ts TIMESTAMP, host TEXT, status BIGINT, WATERMARK FOR ts AS ts - INTERVAL '4 seconds')
WITH (connector = 'file', path = 'data/log.jsonl', format = 'json');
SELECT window_start, host, count(*) AS n FROM TUMBLE(log, ts, INTERVAL '1 minute') WHERE status >= 500 GROUP BY window_start, host;

-- duckdb
SELECT date_trunc('minute', ts), host, count(*)
FROM read_json('data/log.jsonl', format = 'newline_delimited', columns = {ts: 'TIMESTAMP', host: 'TEXT', status: 'BIGINT'})
WHERE status >= 500 GROUP BY ALL;

-- flink
CREATE TABLE logs (ts TIMESTAMP_LTZ(3), host STRING, status BIGINT, WATERMARK FOR ts AS ts - INTERVAL '4' SECOND)
WITH ('connector' = 'filesystem', 'path' = 'data/log.jsonl', 'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601');
SELECT window_start, host, count(*) AS n FROM TUMBLE(TABLE logs, DESCRIPTOR(ts), INTERVAL '1' MINUTE)
WHERE status >= 500 GROUP BY window_start, window_end, host;

-- weir
CREATE SOURCE log (
  ts TIMESTAMP, level TEXT, host TEXT, verb TEXT, path TEXT, bytes BIGINT, status BIGINT, latency DOUBLE, name TEXT, msg TEXT,
  WATERMARK FOR ts AS ts - INTERVAL '4 seconds'
) WITH (connector = 'file', path = 'data/log.csv', format = 'csv', header = false);
SELECT window_start, host, count(*) AS n FROM TUMBLE(log, ts, INTERVAL '1 minute') WHERE status >= 500 GROUP BY window_start, host;

-- duckdb
SELECT date_trunc('minute', ts), host, count(*)
FROM read_csv('data/log.csv', header = false, auto_detect = false, columns = {ts: 'TIMESTAMP', level: 'TEXT', host: 'TEXT',
  verb: 'TEXT', path: 'TEXT', bytes: 'BIGINT', status: 'BIGINT', latency: 'DOUBLE', name: 'TEXT', msg: 'TEXT'})
WHERE status >= 500 GROUP BY ALL;

-- flink
CREATE TABLE logs (
  ts TIMESTAMP(3), level STRING, host STRING, verb STRING, path STRING, `bytes` BIGINT, status BIGINT, latency DOUBLE, name STRING, msg STRING,
  WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
) WITH ('connector' = 'filesystem', 'path' = 'data/log.csv', 'format' = 'csv');
SELECT window_start, host, count(*) AS n FROM TUMBLE(TABLE logs, DESCRIPTOR(ts), INTERVAL '1' MINUTE)
WHERE status >= 500 GROUP BY window_start, window_end, host;

-- weir
CREATE SOURCE access (WATERMARK FOR time AS time - INTERVAL '4 seconds')
WITH (connector = 'file', path = 'data/access.log', format = 'combined');
SELECT window_start, status, count(*) AS n FROM TUMBLE(access, time, INTERVAL '1 minute') GROUP BY window_start, status;

-- duckdb
SELECT date_trunc('minute', strptime(stamp, '[%d/%b/%Y:%H:%M:%S')), status, count(*)
FROM read_csv('data/access.log', delim = ' ', quote = '"', escape = '\', header = false, auto_detect = false, columns = {addr: 'TEXT',
  ident: 'TEXT', name: 'TEXT', stamp: 'TEXT', zone: 'TEXT', request: 'TEXT', status: 'BIGINT', bytes: 'TEXT', referer: 'TEXT', agent: 'TEXT'})
GROUP BY ALL;

-- flink
CREATE TABLE access (
  addr STRING, ident STRING, name STRING, stamp STRING, utc_offset STRING, request STRING, status BIGINT, `bytes` STRING, referer STRING, agent STRING,
  ts AS TO_TIMESTAMP(stamp, '''[''dd/MMM/yyyy:HH:mm:ss'), WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
) WITH ('connector' = 'filesystem', 'path' = 'data/access.log', 'format' = 'csv', 'csv.field-delimiter' = ' ');
SELECT window_start, status, count(*) AS n FROM TUMBLE(TABLE access, DESCRIPTOR(ts), INTERVAL '1' MINUTE)
GROUP BY window_start, window_end, status;

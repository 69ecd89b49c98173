-- weir
CREATE SOURCE access WITH (connector = 'file', path = 'data/access.log', format = 'combined');
SELECT path, count(*) AS n FROM access GROUP BY path;

-- duckdb
SELECT split_part(request, ' ', 2), count(*)
FROM read_csv('data/access.log', delim = ' ', quote = '"', escape = '\', header = false, auto_detect = false, columns = {addr: 'TEXT',
  ident: 'TEXT', name: 'TEXT', stamp: 'TEXT', zone: 'TEXT', request: 'TEXT', status: 'BIGINT', bytes: 'TEXT', referer: 'TEXT', agent: 'TEXT'})
GROUP BY ALL;

-- flink
SET 'execution.runtime-mode' = 'batch';
SET 'execution.batch.adaptive.auto-parallelism.enabled' = 'false';
CREATE TABLE access (
  addr STRING, ident STRING, name STRING, stamp STRING, utc_offset STRING, request STRING, status BIGINT, `bytes` STRING, referer STRING, agent STRING
) WITH ('connector' = 'filesystem', 'path' = 'data/access.log', 'format' = 'csv', 'csv.field-delimiter' = ' ');
SELECT split_index(request, ' ', 1) AS path, count(*) AS n FROM access GROUP BY split_index(request, ' ', 1);

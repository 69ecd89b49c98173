-- duckdb
SELECT auction, bidder, price, ts, side.value
FROM read_json('data/bid.jsonl', format = 'newline_delimited', columns = {auction: 'BIGINT', bidder: 'BIGINT', price: 'BIGINT', ts: 'TIMESTAMP'})
JOIN read_csv('data/side.csv', header = true, auto_detect = false, columns = {key: 'BIGINT', value: 'TEXT'}) side ON auction % 10000 = side.key;

-- flink
SET 'execution.runtime-mode' = 'batch';
SET 'execution.batch.adaptive.auto-parallelism.enabled' = 'false';
CREATE TABLE bid (auction BIGINT, bidder BIGINT, price BIGINT, ts TIMESTAMP_LTZ(3))
WITH ('connector' = 'filesystem', 'path' = 'data/bid.jsonl', 'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601');
CREATE TABLE side (id BIGINT, label STRING)
WITH ('connector' = 'filesystem', 'path' = 'data/side.csv', 'format' = 'csv', 'csv.ignore-parse-errors' = 'true');
SELECT /*+ BROADCAST(side) */ auction, bidder, price, ts, label FROM bid JOIN side ON auction % 10000 = side.id;

-- duckdb
SELECT auction, bidder, price, ts, extra
FROM read_json('data/bid.jsonl', format = 'newline_delimited', columns = {auction: 'BIGINT', bidder: 'BIGINT', price: 'BIGINT', ts: 'TIMESTAMP', extra: 'TEXT'});

-- flink
CREATE TABLE bid (auction BIGINT, bidder BIGINT, price BIGINT, ts TIMESTAMP_LTZ(3), extra STRING)
WITH ('connector' = 'filesystem', 'path' = 'data/bid.jsonl', 'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601');
SELECT auction, bidder, price, ts, extra FROM bid;

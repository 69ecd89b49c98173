-- duckdb
SELECT auction, price
FROM read_json('data/bid.jsonl', format = 'newline_delimited', columns = {auction: 'BIGINT', price: 'BIGINT'})
WHERE auction % 123 = 0;

-- flink
CREATE TABLE bid (auction BIGINT, price BIGINT)
WITH ('connector' = 'filesystem', 'path' = 'data/bid.jsonl', 'format' = 'json');
SELECT auction, price FROM bid WHERE auction % 123 = 0;

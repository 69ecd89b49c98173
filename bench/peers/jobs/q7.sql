-- duckdb
SELECT unnest(arg_max(struct_pack(auction, price, bidder, ts, extra), price))
FROM read_json('data/bid.jsonl', format = 'newline_delimited', columns = {auction: 'BIGINT', bidder: 'BIGINT', price: 'BIGINT', ts: 'TIMESTAMP', extra: 'TEXT'})
GROUP BY epoch_ms(ts) // 10000;

-- flink
CREATE TABLE bid (auction BIGINT, bidder BIGINT, price BIGINT, ts TIMESTAMP_LTZ(3), extra STRING, WATERMARK FOR ts AS ts - INTERVAL '4' SECOND)
WITH ('connector' = 'filesystem', 'path' = 'data/bid.jsonl', 'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601');
SELECT auction, price, bidder, ts, extra FROM (
  SELECT *, row_number() OVER (PARTITION BY window_start, window_end ORDER BY price DESC) AS place
  FROM TUMBLE(TABLE bid, DESCRIPTOR(ts), INTERVAL '10' SECOND)
) WHERE place <= 1;

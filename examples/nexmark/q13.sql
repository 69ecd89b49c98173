-- Side input: each bid with a value from a lookup table.
CREATE SOURCE bid (
  auction BIGINT, bidder BIGINT, price BIGINT, ts TIMESTAMP, extra TEXT,
  WATERMARK FOR ts AS ts - INTERVAL '4 seconds'
) WITH (connector = 'file', path = 'data/bid.jsonl', format = 'json');

SELECT auction, bidder, price, ts, side.value
FROM bid JOIN 'data/side.csv' side ON auction % 10000 = side.key;

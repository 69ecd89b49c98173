-- Pass through: the cost of reading and writing.
CREATE SOURCE bid (
  auction BIGINT, bidder BIGINT, price BIGINT, ts TIMESTAMP, extra TEXT,
  WATERMARK FOR ts AS ts - INTERVAL '4 seconds'
) WITH (connector = 'file', path = 'data/bid.jsonl', format = 'json');

SELECT auction, bidder, price, ts, extra FROM bid;

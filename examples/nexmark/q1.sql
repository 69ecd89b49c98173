-- Currency conversion: each bid's price in euros.
CREATE SOURCE bid (
  auction BIGINT, bidder BIGINT, price BIGINT, ts TIMESTAMP, extra TEXT,
  WATERMARK FOR ts AS ts - INTERVAL '4 seconds'
) WITH (connector = 'file', path = 'data/bid.jsonl', format = 'json');

SELECT auction, bidder, 0.908 * price AS price, ts, extra FROM bid;

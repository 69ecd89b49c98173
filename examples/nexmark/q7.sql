-- Highest bid: the bids with the highest price of each 10 seconds.
CREATE SOURCE bid (
  auction BIGINT, bidder BIGINT, price BIGINT, ts TIMESTAMP, extra TEXT,
  WATERMARK FOR ts AS ts - INTERVAL '4 seconds'
) WITH (connector = 'file', path = 'data/bid.jsonl', format = 'json');

SELECT auction, price, bidder, ts, extra
FROM TUMBLE(bid, ts, INTERVAL '10 seconds')
QUALIFY rank() OVER (PARTITION BY window_start ORDER BY price DESC) = 1;

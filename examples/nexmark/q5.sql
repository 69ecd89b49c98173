-- Hot items: every 2 seconds, the auctions with the most bids in the last 10.
CREATE SOURCE bid (
  auction BIGINT, bidder BIGINT, price BIGINT, ts TIMESTAMP, extra TEXT,
  WATERMARK FOR ts AS ts - INTERVAL '4 seconds'
) WITH (connector = 'file', path = 'data/bid.jsonl', format = 'json');

WITH counts AS (
  SELECT window_start, auction, count(*) AS bids
  FROM HOP(bid, ts, INTERVAL '2 seconds', INTERVAL '10 seconds')
  GROUP BY window_start, auction
), most AS (
  SELECT window_start, max(bids) AS bids FROM counts GROUP BY window_start
)
SELECT window_start, auction, bids FROM counts JOIN most USING (window_start, bids);
